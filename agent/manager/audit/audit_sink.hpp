// The file or stream behind one destination of audit records.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "agent/core/files/audit_file.hpp"

namespace postern {

class CoreLink;

class AuditSink {
 public:
  // How much waits in memory for a reader that stalls.
  static constexpr std::size_t kMaxBacklog = std::size_t{8} << 20U;

  explicit AuditSink(Descriptor file);
  // A file that this process alone writes, and rotates. With a `core`, it is the one in the core's settings.
  AuditSink(fs::path path, Rotation rotation, CoreLink* core = nullptr);
  // A run's file, which is open from `path`. Other runs may write it too.
  AuditSink(Descriptor file, fs::path path, gid_t readers);

  // Ends a line that was torn, so that the next record is not lost with it. Sets errno on failure.
  bool begin_line(std::chrono::milliseconds timeout);
  // Returns how many bytes it wrote, and sets errno if that is not all: to EAGAIN if the reader has stalled.
  std::size_t write(std::string_view bytes, std::chrono::milliseconds timeout);
  // Says, once, that a run's file was cut back to before its first record.
  bool was_emptied();
  // For a stream, whose end cannot be read back.
  void assume_torn() { torn_ = true; }
  // Gives the disk back the room that was held for the last records.
  void release_spare() { spare_.reset(); }

  int fd() const { return file_.get(); }
  // Empty unless it is a file with a name.
  const fs::path& path() const { return path_; }
  bool is_deleted() const;
  bool is_full() const { return rotation_ && size_ >= rotation_->max_bytes; }
  // Both throw Error, and then go on with the file that they had.
  void rotate();
  // Starts a new file if this one is no longer in its place, and says whether it was deleted. The new one
  // then gets the records of `chain` again: a run's all, and the agent's since the last call.
  bool follow_path(std::string_view chain, bool is_last);

 private:
  void adopt(Descriptor file);
  Descriptor open();
  void hold_spare();
  void make_room() const;
  std::string lines_of(std::string_view chain) const;

  Descriptor file_;
  LogFile place_;
  CoreLink* core_ = nullptr;
  fs::path path_;
  std::optional<Rotation> rotation_;
  Descriptor spare_;
  std::uint64_t size_ = 0;        // as this process left it
  std::uint64_t carry_from_ = 0;  // where the records begin that a new file would get again
  std::string carried_;           // those of them that it has not taken yet
  bool can_stall_ = false;        // a pipe, a socket or a terminal
  bool torn_ = false;             // it ends in half a line
  bool is_hidden_ = false;        // from the run's command
};

}  // namespace postern
