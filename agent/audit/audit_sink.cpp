#include "agent/audit/audit_sink.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <climits>

#include "agent/host/files.hpp"

namespace postern {

using namespace std::chrono_literals;

AuditSink::AuditSink(Descriptor file) : file_(std::move(file)) {
  struct stat info{};
  can_stall_ = ::fstat(file_.get(), &info) == 0 && !S_ISREG(info.st_mode);
}

AuditSink::~AuditSink() {
  if (file_) drain(5s);
}

bool AuditSink::write(std::string_view records) {
  if (!can_stall_) return write_all(file_.get(), records);
  const bool stalled = !backlog_.empty();
  if (!drain(0ms)) return false;
  if (backlog_.size() >= kMostBacklog) {
    errno = ENOBUFS;
    return false;
  }
  backlog_ += records;
  return drain(stalled ? 0ms : 100ms);
}

// The descriptor is shared with other processes, so it stays blocking. When it polls as writable, PIPE_BUF
// bytes fit.
bool AuditSink::drain(std::chrono::milliseconds patience) {
  std::size_t sent = 0;
  pollfd writable{file_.get(), POLLOUT};
  while (sent < backlog_.size() && ::poll(&writable, 1, static_cast<int>(patience.count())) > 0) {
    const std::string_view part = std::string_view(backlog_).substr(sent, PIPE_BUF);
    if (!write_all(file_.get(), part)) {
      backlog_.clear();
      return false;
    }
    sent += part.size();
  }
  backlog_.erase(0, sent);
  return true;
}

}  // namespace postern
