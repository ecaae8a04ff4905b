#include "run/policy_watch.hpp"

#include "common/error.hpp"
#include "run/workspace/git_layout.hpp"
#include "run/workspace/private_copy.hpp"
#include "run/workspace_journal.hpp"

namespace postern {
namespace {

// Holds each watched file as it was, under a name made of its path and its run.
constexpr const char* kWatchedDirectory = "/var/lib/postern/policies";

std::string watch_prefix(const fs::path& file) {
  return workspace::digest_of(file.native()) + '.';
}

fs::path earlier_version(const fs::path& file, const std::string& id) {
  return fs::path(kWatchedDirectory) / (watch_prefix(file) + id);
}

}  // namespace

void require_unchanged_policy(const fs::path& file, std::string_view content, bool accepted) {
  // Either the file or a folder above it may be a link by now.
  for (const fs::path& path : {fs::absolute(file).lexically_normal(), workspace::real_path(file)}) {
    const std::string prefix = watch_prefix(path);
    for (const std::string& name : list_directory(kWatchedDirectory)) {
      if (!name.starts_with(prefix)) continue;
      const std::string id = name.substr(prefix.size());
      const fs::path earlier = earlier_version(path, id);
      if (const auto text = try_read_file(earlier); text && *text != content && !accepted) {
        throw Error(
            "{} has changed since a sandbox was able to write it: compare it with {}, and then pass "
            "--accept-policy",
            file.native(), earlier.native());
      }
      if (!fs::exists(fs::path(kJournalsDirectory) / id)) ::unlink(earlier.c_str());
    }
  }
}

void watch_policy(const fs::path& file, std::string_view content, const std::string& id) {
  make_directory(kWatchedDirectory, 0700);
  replace_file(earlier_version(file, id), content, 0600);
}

bool stop_watching_policy(const fs::path& file, const std::string& id) {
  const fs::path earlier = earlier_version(file, id);
  const std::optional<std::string> text = try_read_file(earlier);
  if (text && *text != workspace::read_start(file, text->size() + 1)) return false;
  ::unlink(earlier.c_str());
  return true;
}

}  // namespace postern
