#include "common/host/cgroup.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <thread>

#include "common/error.hpp"
#include "common/host/mounts.hpp"

namespace postern {
namespace {

const Mount& main_mount() {
  static const Mount kMount = [] {
    const std::vector<Mount> mounts = read_mounts();
    const Mount* widest = nullptr;
    for (const Mount& mount : mounts) {
      if (mount.type != "cgroup2" || !is_on(mount.point, FileSystem::cgroup2)) continue;
      if (widest == nullptr || mount.root.native().size() < widest->root.native().size()) widest = &mount;
    }
    if (widest == nullptr) {
      throw Error(
          "cgroup v2 is not mounted: boot with systemd.unified_cgroup_hierarchy=1, or mount -t cgroup2");
    }
    return *widest;
  }();
  return kMount;
}

fs::path directory_of(const fs::path& name) {
  if (!is_within(name, main_mount().root)) {
    throw Error("the cgroup {} is outside the part of the hierarchy that is mounted here", name.native());
  }
  return rebase(name, main_mount().root, main_mount().point);
}

// The directory and those below it, parents first; no more than `most`.
std::vector<fs::path> subtree(const fs::path& directory, std::size_t most) {
  std::vector<fs::path> found{directory};
  std::error_code error;
  for (std::size_t next = 0; next < found.size() && found.size() < most; ++next) {
    // Most have no children, as their count of links shows, and many files to look through.
    if (struct stat info{}; ::stat(found[next].c_str(), &info) == 0 && info.st_nlink == 2) continue;
    for (fs::directory_iterator entry(found[next], error), end; !error && entry != end && found.size() < most;
         entry.increment(error)) {
      if (entry->is_directory(error)) found.push_back(entry->path());
    }
  }
  return found;
}

// Empty if the cgroup has been removed.
Descriptor open_in_cgroup(const Descriptor& directory, const std::string& name) {
  Descriptor file(::openat(directory.get(), name.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno != ENOENT && errno != ENODEV) check(-1, "open a cgroup's {}", printable(name));
  return file;
}

void append_threads(const Descriptor& directory, std::vector<pid_t>& threads) {
  const Descriptor file = open_in_cgroup(directory, "cgroup.threads");
  std::string list;
  std::array<char, 16384> buffer;
  ssize_t count = 0;
  while (file && (count = TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size()))) > 0)
    list.append(buffer.data(), static_cast<std::size_t>(count));
  if (count < 0 && errno != ENODEV) check(-1, "list a cgroup's threads");
  for (const std::string_view line : split(list, "\n")) threads.push_back(std::stoi(std::string(line)));
}

std::vector<std::string> children_of(const Descriptor& directory) {
  std::vector<std::string> names;
  if (struct stat info{}; ::fstat(directory.get(), &info) == 0 && info.st_nlink == 2) return names;
  std::error_code error;
  for (fs::directory_iterator entry(path_of(directory.get()), error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(error)) names.push_back(entry->path().filename());
  }
  if (error && error.value() != ENOENT && error.value() != ENODEV)
    throw Error("cannot list a cgroup's children: {}", error.message());
  return names;
}

}  // namespace

fs::path Cgroup::locate(const fs::path& text) {
  std::error_code error;
  fs::path path = fs::weakly_canonical("/" / text, error);
  const std::vector<Mount> mounts = read_mounts();
  const Mount* mount = mount_holding(mounts, path);
  if (mount != nullptr && mount->type == "cgroup") {
    throw Error("{} is a cgroup of version 1: use the version 2 hierarchy, at {}", text.native(),
                main_mount().point.native());
  }
  const bool is_directory = mount != nullptr && mount->type == "cgroup2";
  if (!is_directory) path = ("/" / text).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return directory_of(is_directory ? rebase(path, mount->point, mount->root) : path);
}

std::optional<Cgroup> Cgroup::try_open(const fs::path& directory) {
  Descriptor file(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!file && (errno == ENOENT || errno == ENOTDIR || errno == ENODEV)) return std::nullopt;
  struct stat info{};
  check(file ? ::fstat(file.get(), &info) : -1, "open the cgroup {}", directory.native());
  if (!is_on(path_of(file.get()), FileSystem::cgroup2)) {
    throw Error("{} is not on a cgroup v2 file system", directory.native());
  }
  return Cgroup(std::move(file), directory, info.st_ino);
}

Cgroup Cgroup::open(const fs::path& directory) {
  std::optional<Cgroup> cgroup = try_open(directory);
  if (!cgroup) throw Error("there is no cgroup at {}", directory.native());
  return std::move(*cgroup);
}

Cgroup Cgroup::make(const fs::path& directory) {
  if (::mkdir(directory.c_str(), 0755) != 0 && errno != EEXIST)
    check(-1, "make the cgroup {}", directory.native());
  return open(directory);
}

fs::path cgroup_name_in(std::string_view table) {
  for (const std::string_view line : split(table, "\n")) {
    if (line.starts_with("0::")) return line.substr(3);
  }
  return {};
}

fs::path cgroup_name_of(pid_t pid) {
  return cgroup_name_in(try_read_file(fmt::format("/proc/{}/cgroup", pid)).value_or(""));
}

Cgroup Cgroup::own() {
  const fs::path name = cgroup_name_in(read_file("/proc/self/cgroup"));
  return open(name.empty() ? main_mount().point : directory_of(name));
}

void Cgroup::destroy(const fs::path& directory, std::chrono::seconds patience) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 100us; ::rmdir(directory.c_str()) != 0 && errno != ENOENT; pause += pause / 4) {
    if (std::chrono::steady_clock::now() > deadline) check(-1, "remove the cgroup {}", directory.native());
    try_write_file(directory / "cgroup.kill", "1");
    std::this_thread::sleep_for(pause);
    const std::vector<fs::path> below = subtree(directory, SIZE_MAX);
    for (std::size_t index = below.size() - 1; index > 0; --index) ::rmdir(below[index].c_str());
  }
}

Cgroup Cgroup::duplicate() const {
  return {Descriptor(check(::fcntl(fd(), F_DUPFD_CLOEXEC, 0), "open the cgroup {}", path_.native())), path_,
          id_};
}

fs::path Cgroup::name() const {
  return rebase(path_, main_mount().point, main_mount().root);
}

bool Cgroup::exists() const {
  return ::faccessat(fd(), "cgroup.procs", F_OK, 0) == 0 || (errno != ENOENT && errno != ENODEV);
}

bool Cgroup::populated() const {
  // An empty cgroup may lose its programs, so one that cannot be read does not count as empty.
  const std::optional<std::string> events = read("cgroup.events");
  return events ? events->find("populated 0") == std::string::npos : exists();
}

std::vector<pid_t> Cgroup::processes(std::size_t most) const {
  std::vector<pid_t> pids;
  for (const fs::path& directory : subtree(path_of(fd()), most)) {
    const std::string list = try_read_file(directory / "cgroup.procs").value_or("");
    for (const std::string_view line : split(list, "\n")) {
      if (pids.size() == most) return pids;
      pids.push_back(std::stoi(std::string(line)));
    }
  }
  return pids;
}

// It goes by descriptors, since a workload can nest cgroups deeper than a path can name.
std::vector<pid_t> Cgroup::threads() const {
  std::vector<pid_t> threads;
  std::vector<std::pair<std::shared_ptr<Descriptor>, std::string>> pending{
      {std::make_shared<Descriptor>(duplicate().directory_), "."}};
  while (!pending.empty()) {
    const auto directory =
        std::make_shared<Descriptor>(open_in_cgroup(*pending.back().first, pending.back().second));
    pending.pop_back();
    if (!*directory) continue;
    append_threads(*directory, threads);
    for (std::string& name : children_of(*directory)) pending.emplace_back(directory, std::move(name));
  }
  return threads;
}

std::optional<std::string> Cgroup::read(std::string_view file) const {
  return try_read_file(file, fd());
}

bool Cgroup::write(std::string_view file, std::string_view text) const {
  return try_write_file(path_of(fd()) / file, text);
}

}  // namespace postern
