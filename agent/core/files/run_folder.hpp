// The folder of run records beside a log, and how long they stay in it.
#pragma once

#include <chrono>
#include <cstdint>

#include "agent/core/files/audit_file.hpp"

namespace postern {

// Zero is no limit.
struct Retention {
  std::uint64_t max_bytes = 0;
  std::chrono::days max_age{};
};

struct RunFolder {
  fs::path log;
  uid_t owner = 0;  // of the folder, if the log is where they may write, so that they can delete both
  mode_t mode = 0755;
  gid_t readers = 0;
  Retention retention;

  fs::path path() const { return runs_beside(log); }
  // These three throw Error.
  void make() const;
  // Makes the folder again if it has gone. A reader sees the file's old content or the new.
  void save(const std::string& name, std::string_view content) const;
  // Deletes the records that are past the retention, oldest first.
  void prune() const;
};

}  // namespace postern
