#include "agent/manager/audit/audit_sink.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <climits>
#include <ext/stdio_filebuf.h>
#include <istream>

#include "agent/manager/link/core_link.hpp"
#include "common/error.hpp"
#include "common/host/child.hpp"

namespace postern {
namespace {

struct stat status_of(const Descriptor& file) {
  struct stat info{};
  ::fstat(file.get(), &info);
  return info;
}

}  // namespace

AuditSink::AuditSink(Descriptor file) {
  adopt(std::move(file));
}

AuditSink::AuditSink(fs::path path, Rotation rotation, CoreLink* core)
    : place_{.path = std::move(path), .keep = rotation.keep},
      core_(core),
      path_(ask_or_call<&LogFile::settle>(core_, place_)) {
  adopt(open());
  if (path_.empty()) return;
  rotation_ = rotation;
  hold_spare();
}

AuditSink::AuditSink(Descriptor file, fs::path path, gid_t readers)
    : place_{path, readers}, path_(std::move(path)), is_hidden_(true) {
  adopt(std::move(file));
  hold_spare();
}

void AuditSink::adopt(Descriptor file) {
  file_ = std::move(file);
  const struct stat info = status_of(file_);
  can_stall_ = !S_ISREG(info.st_mode);
  carry_from_ = size_ = static_cast<std::uint64_t>(info.st_size);
  torn_ = false;
}

Descriptor AuditSink::open() {
  return ask_or_call<&LogFile::open>(core_, place_);
}

void AuditSink::hold_spare() {
  spare_ = ask_or_call<&LogFile::hold_room>(core_, place_);
}

void AuditSink::make_room() const try { core_->ask<&LogFile::make_room>(); } catch (const Error&) {
  // The write fails again, and reports the full disk.
}

bool AuditSink::is_deleted() const {
  return !path_.empty() && status_of(file_).st_nlink == 0;
}

bool AuditSink::was_emptied() {
  if (path_.empty() || rotation_ || size_ == carry_from_) return false;
  const auto size = static_cast<std::uint64_t>(status_of(file_).st_size);
  if (size > carry_from_) return false;
  carry_from_ = size_ = size;
  return true;
}

void AuditSink::rotate() {
  ask_or_call<&LogFile::rotate>(core_, place_);
  adopt(open());
}

// It reads by the descriptor, since the manager may not open the file.
std::string AuditSink::lines_of(std::string_view chain) const {
  const std::string mark = fmt::format(R"(,"chain":"{}")", chain);
  __gnu_cxx::stdio_filebuf<char> buffer(duplicate(file_.get()).release(), std::ios::in);
  std::istream file(&buffer);
  file.seekg(static_cast<std::streamoff>(carry_from_));
  std::string lines;
  for (std::string line; std::getline(file, line);) {
    if (line.find(mark) != std::string::npos) lines.append(line).append(1, '\n');
  }
  return lines;
}

bool AuditSink::follow_path(std::string_view chain, bool is_last) {
  if (path_.empty()) return false;
  if (!spare_ && !is_last) hold_spare();
  const struct stat held = status_of(file_);
  const bool deleted = held.st_nlink == 0;
  const bool in_place = !deleted && held.st_ino == ask_or_call<&LogFile::inode>(core_, place_);
  if (in_place && rotation_) carry_from_ = size_ = static_cast<std::uint64_t>(held.st_size);
  // Only the user can move a file that the command does not see, and it stays hidden where it is.
  if (in_place || (is_hidden_ && !deleted)) return false;

  Descriptor file = open();
  // While the command runs, a file of another owner may be one that it made, and can go on changing.
  const struct stat found = status_of(file);
  if (!rotation_ && (!S_ISREG(found.st_mode) || (found.st_uid != ::geteuid() && !is_last)))
    throw Error("the audit log {} was removed, and something else has its name", path_.native());
  if (deleted || !rotation_) carried_.insert(0, lines_of(chain));
  adopt(std::move(file));
  is_hidden_ = false;
  return deleted || !rotation_;
}

bool AuditSink::begin_line(std::chrono::milliseconds timeout) {
  // An earlier agent, or another run, may have torn it.
  if (char last = 0; !can_stall_) {
    const off_t size = status_of(file_).st_size;
    if (size == 0 || ::pread(file_.get(), &last, 1, size - 1) == 1) torn_ = size != 0 && last != '\n';
  }
  if (torn_ && write("\n", timeout) == 0) return false;
  if (carried_.empty()) return true;
  const std::size_t taken = write(carried_, timeout);
  // A line that lacks only its end has arrived.
  carried_ = carried_.substr(carried_.rfind('\n', taken) + 1);
  return carried_.empty() && !torn_;
}

// A stream's descriptor is shared with other processes, so it stays blocking. When it polls as writable,
// PIPE_BUF bytes fit, and nothing comes between them.
std::size_t AuditSink::write(std::string_view bytes, std::chrono::milliseconds timeout) {
  std::size_t taken = 0;
  while (taken < bytes.size()) {
    std::string_view part = bytes.substr(taken);
    if (pollfd writable{file_.get(), POLLOUT}; can_stall_) {
      if (::poll(&writable, 1, static_cast<int>(timeout.count())) <= 0) {
        errno = EAGAIN;
        break;
      }
      part = part.substr(0, std::min<std::size_t>(part.rfind('\n', PIPE_BUF - 1), PIPE_BUF - 1) + 1);
    }
    const auto write_part = [&] {
      return TEMP_FAILURE_RETRY(::write(file_.get(), part.data(), part.size()));
    };
    ssize_t count = write_part();
    if (count < 0 && errno == ENOSPC && core_ != nullptr) {
      make_room();
      count = write_part();
    }
    if (count <= 0) break;
    taken += static_cast<std::size_t>(count);
  }
  size_ += taken;
  if (taken > 0) torn_ = bytes[taken - 1] != '\n';
  return taken;
}

}  // namespace postern
