#include "agent/core/requests/permits.hpp"

#include <algorithm>

#include "agent/core/files/cgroup_notes.hpp"
#include "common/error.hpp"
#include "common/sha256.hpp"

namespace postern::core {

// The workers' cgroup cannot change while an agent has sandboxes.
Permits::Permits(const CoreSettings& settings)
    : is_run_(settings.is_run),
      note_name_(is_run_ ? "" : fmt::format("permits.{:.16}", sha256_hex(settings.worker_cgroup.native()))) {}

std::uint64_t Permits::grant(const std::optional<fs::path>& cgroup, std::vector<fs::path> files) {
  if (cgroup) files.push_back(Cgroup::locate(*cgroup));
  granted_[++last_grant_] = std::move(files);
  return last_grant_;
}

bool Permits::allows(const Cgroup& sandbox, const fs::path& path) const {
  const auto has_it = [&](const auto& grant) { return std::ranges::count(grant.second, path) > 0; };
  if (is_run_ || std::ranges::any_of(granted_, has_it)) return true;
  return std::ranges::count(split(read_note(sandbox, note_name_), {"\0", 1}), path.native()) > 0;
}

void Permits::require(const Cgroup& sandbox, const fs::path& path) const {
  if (!allows(sandbox, path))
    throw Error("root has not named {} for this sandbox: name it again", printable(path.native()));
}

void Permits::note(const Cgroup& sandbox, const std::vector<fs::path>& paths) const {
  std::string text = sandbox.path();
  for (const fs::path& path : paths) text += '\0' + path.native();
  if (!is_run_) write_note(sandbox, note_name_, text);
}

void Permits::note_if_new(const Cgroup& sandbox) const {
  if (!is_run_ && read_note(sandbox, note_name_).empty()) note(sandbox, {});
}

void Permits::forget(const Cgroup& sandbox) const {
  if (!is_run_) remove_note(sandbox, note_name_);
}

}  // namespace postern::core
