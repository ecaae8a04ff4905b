#include "agent/core/survey/witness.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.hpp"

namespace postern {

std::string Witness::follow(const Cgroup& cgroup, pid_t init) {
  if (const fs::path now = place(); !now.empty()) return trouble_at(now);
  const std::vector<pid_t> found = pid_ == 0 && init != 0 ? std::vector{init} : cgroup.processes(1);
  if (found.empty()) return "";
  pid_ = found[0];
  folder_ = Descriptor(::open(fmt::format("/proc/{}", pid_).c_str(), O_PATH | O_CLOEXEC));
  home_ = cgroup.name();
  return trouble();
}

fs::path Witness::place() const {
  if (!folder_) return {};
  const std::string table = try_read_file("cgroup", folder_.get()).value_or("");
  // A zombie has no namespaces.
  if (char first = 0; ::readlinkat(folder_.get(), "ns/mnt", &first, 1) < 0) return {};
  return cgroup_name_in(table);
}

std::string Witness::trouble_at(const fs::path& now) const {
  if (now.empty() || is_within(now, home_)) return "";
  return fmt::format("its process {} has moved to the cgroup {}, outside the sandbox: stop it", pid_,
                     printable(now.native()));
}

}  // namespace postern
