#include "agent/core/files/run_folder.hpp"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "common/words.hpp"

namespace postern {

void RunFolder::make() const {
  if (log.empty()) throw Error("there is no log, and so no folder of run records");
  const Descriptor parent = open_audit_folder(log.parent_path());
  const std::string name = path().filename();
  const auto attempt = [&] { return ::mkdirat(parent.get(), name.c_str(), mode) == 0 || errno == EEXIST; };
  const auto own = static_cast<uid_t>(::setfsuid(owner));
  const bool made = attempt();
  ::setfsuid(own);
  if (!made && !attempt()) check(-1, "make {}", path().native());
}

void RunFolder::save(const std::string& name, std::string_view content) const {
  if (!name.ends_with(".dsse.json") || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    throw Error("{} is not the name of a run record", quote(name));
  make();
  const Descriptor folder = open_audit_folder(path());
  const std::string draft = "." + name;
  ::unlinkat(folder.get(), draft.c_str(), 0);
  const Descriptor file(::openat(folder.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640));
  // Some file systems have no owners.
  if (file) std::ignore = ::fchown(file.get(), static_cast<uid_t>(-1), readers);
  if (file && write_all(file.get(), content) &&
      ::renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) == 0) {
    return;
  }
  const std::string cause = describe_errno(errno);
  ::unlinkat(folder.get(), draft.c_str(), 0);
  throw Error("cannot write the run record {}: {}", (path() / name).native(), cause);
}

void RunFolder::prune() const {
  if (retention.max_bytes == 0 && retention.max_age.count() == 0) return;
  make();
  const Descriptor folder = open_audit_folder(path());
  std::vector<std::tuple<std::time_t, std::string, std::uint64_t>> records;
  std::uint64_t total = 0;
  for (std::string& name : list_directory(path_of(folder.get()))) {
    struct stat info{};
    if (!name.ends_with(".dsse.json") ||
        ::fstatat(folder.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    const auto bytes = static_cast<std::uint64_t>(std::max<off_t>(info.st_size, info.st_blocks * 512));
    total += bytes;
    records.emplace_back(info.st_mtime, std::move(name), bytes);
  }
  std::ranges::sort(records);
  const std::time_t oldest =
      std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() - retention.max_age);
  for (const auto& [time, name, bytes] : records) {
    const bool too_old = retention.max_age.count() != 0 && time < oldest;
    if (!too_old && (retention.max_bytes == 0 || total <= retention.max_bytes)) return;
    ::unlinkat(folder.get(), name.c_str(), 0);
    total -= bytes;
  }
}

}  // namespace postern
