// One destination of audit records. A reader that stalls costs records, and never holds the writer up.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "agent/audit/audit_file.hpp"

namespace postern {

class AuditSink {
 public:
  static constexpr std::size_t kMostBacklog = std::size_t{8} << 20U;

  explicit AuditSink(Descriptor file);
  // A file that this process alone writes, and rotates.
  AuditSink(fs::path path, Rotation rotation);
  AuditSink(AuditSink&&) = default;
  AuditSink& operator=(AuditSink&&) = delete;
  // Gives a slow reader a last chance.
  ~AuditSink();

  // Returns how many bytes it took, and sets errno if that is not all. What a reader does not take now waits
  // for the next call.
  std::size_t write(std::string_view records);
  // Empty unless it is a file that rotates.
  const fs::path& path() const { return path_; }
  bool is_full() const { return !path_.empty() && size_ >= rotation_.most_bytes; }
  // Both throw Error, and then go on with the file that they had.
  void rotate();
  // Starts a new file if someone else has moved or removed this one.
  void follow_path();

 private:
  void adopt(Descriptor file);
  std::size_t append(std::string_view records);
  bool drain(std::chrono::milliseconds patience);

  Descriptor file_;
  fs::path path_;
  Rotation rotation_;
  std::uint64_t size_ = 0;
  bool can_stall_ = false;  // a pipe, a socket or a terminal
  bool torn_ = false;       // the file ends in half a line
  std::string backlog_;
};

}  // namespace postern
