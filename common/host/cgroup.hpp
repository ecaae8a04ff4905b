// One cgroup of the v2 hierarchy.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/host/files.hpp"

namespace postern {

// The v2 cgroup that the text of /proc/PID/cgroup names. Empty if it names none.
fs::path cgroup_name_in(std::string_view table);
// The v2 cgroup of a process or thread. Empty if it has gone.
fs::path cgroup_name_of(pid_t pid);

class Cgroup {
 public:
  // Takes a directory on any cgroup2 mount, or a name as /proc/PID/cgroup shows it, and gives the
  // directory on the main mount. The cgroup need not exist.
  static fs::path locate(const fs::path& text);
  static Cgroup open(const fs::path& directory);
  static std::optional<Cgroup> try_open(const fs::path& directory);
  static Cgroup make(const fs::path& directory);
  static Cgroup own();
  // Kills every process in and below the directory's cgroup, and removes them all. It may be missing.
  static void destroy(const fs::path& directory, std::chrono::seconds patience = std::chrono::seconds(10));

  Cgroup duplicate() const;
  std::uint64_t id() const { return id_; }
  int fd() const { return directory_.get(); }
  const fs::path& path() const { return path_; }
  // As /proc/PID/cgroup shows it.
  fs::path name() const;

  bool exists() const;
  bool populated() const;
  // A sample of those in it and below it, nearest first: no more than `most`, from as many cgroups.
  std::vector<pid_t> processes(std::size_t most) const;
  // Every thread in it and below it, at any depth. Throws Error if a cgroup cannot be read.
  std::vector<pid_t> threads() const;

  // These reach this very cgroup, even if another has taken its path.
  std::optional<std::string> read(std::string_view file) const;
  bool write(std::string_view file, std::string_view text) const;

 private:
  Cgroup(Descriptor directory, fs::path path, std::uint64_t id)
      : directory_(std::move(directory)), path_(std::move(path)), id_(id) {}

  Descriptor directory_;
  fs::path path_;
  std::uint64_t id_;
};

}  // namespace postern
