#include "agent/audit/audit_log.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include <array>
#include <ctime>
#include <iterator>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::array<std::string_view, 5> kLayers{"kernel", "dns", "tls", "tcp", "http"};
constexpr std::array<std::string_view, 10> kActions{"resolve", "pass",   "inspect", "relay", "connect",
                                                    "send",    "accept", "socket",  "bind",  "option"};

template <typename Enum, std::size_t kCount>
std::string_view name_of(Enum value, const std::array<std::string_view, kCount>& names) {
  const auto index = static_cast<std::size_t>(value);
  return index < kCount ? names[index] : "unknown";
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const auto micros = std::chrono::floor<std::chrono::microseconds>(time).time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(micros);
  const std::time_t whole = seconds.count();
  std::tm utc{};
  ::gmtime_r(&whole, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", utc.tm_year + 1900, utc.tm_mon + 1,
                     utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, (micros - seconds).count());
}

}  // namespace

// Appends one object, leaving out empty and zero fields. It is written here, not by the JSON library,
// so that every byte outside printable ASCII is escaped: a sandbox's text need not be UTF-8, and must do
// nothing to a terminal.
class AuditLog::Line {
 public:
  explicit Line(std::string& out) : out_(out) { out_ += '{'; }

  Line& text(std::string_view name, std::string_view value) {
    if (!value.empty()) key(name).quote(value);
    return *this;
  }
  Line& number(std::string_view name, std::uint64_t value) {
    if (value != 0) fmt::format_to(std::back_inserter(key(name).out_), "{}", value);
    return *this;
  }
  Line& list(std::string_view name, std::string_view joined) {
    if (joined.empty()) return *this;
    key(name).out_ += '[';
    for (const std::string_view item : split(joined, ",")) separate().quote(item);
    out_ += ']';
    return *this;
  }
  Line& open(std::string_view name) {
    key(name).out_ += '{';
    return *this;
  }
  Line& close() {
    out_ += '}';
    return *this;
  }
  void end() { close().out_ += '\n'; }

 private:
  Line& separate() {
    if (out_.back() != '{' && out_.back() != '[') out_ += ',';
    return *this;
  }
  Line& key(std::string_view name) {
    separate().out_.append("\"").append(name).append("\":");
    return *this;
  }
  void quote(std::string_view value) {
    out_ += '"';
    for (const char c : value) {
      if (c < ' ' || c > '~') {
        fmt::format_to(std::back_inserter(out_), "\\u{:04x}", static_cast<unsigned char>(c));
        continue;
      }
      if (c == '"' || c == '\\') out_ += '\\';
      out_ += c;
    }
    out_ += '"';
  }

  std::string& out_;
};

AuditLog::AuditLog(std::vector<Descriptor> files, std::string_view node)
    : node_(node), boot_id_(try_read_file("/proc/sys/kernel/random/boot_id").value_or("").substr(0, 36)) {
  for (Descriptor& file : files) files_.emplace_back(std::move(file));
}

void AuditLog::continue_sequence(const fs::path& path) {
  sequence_file_ = open_file(path, O_RDWR | O_CREAT, 0600);
  check(::pread(sequence_file_.get(), &sequence_, sizeof sequence_, 0), "read {}", path.native());
}

AuditLog::Line AuditLog::begin(const Subject& subject, std::chrono::system_clock::time_point time,
                               std::string_view layer) {
  ++pending_records_;
  Line line(pending_);
  line.text("time", format_time(time))
      .number("seq", ++sequence_)
      .text("node", node_)
      .text("bootId", boot_id_);
  if (subject.id != 0) {
    line.open("sandbox")
        .number("id", subject.id)
        .text("name", subject.name)
        .text("namespace", subject.namespace_name)
        .text("uid", subject.uid)
        .text("runId", subject.run_id)
        .close();
  }
  if (!subject.policy_digest.empty()) {
    line.open("policy").text("name", subject.policy_name).text("digest", subject.policy_digest).close();
  }
  line.text("layer", layer);
  return line;
}

void AuditLog::write(const Subject& subject, const FlowEvent& event) {
  if (observer_) observer_(subject, event);
  if (files_.empty()) return;
  begin(subject, event.time, name_of(event.layer, kLayers))
      .text("verdict", event.verdict == Verdict::allow ? "allow" : "deny")
      .text("action", name_of(event.action, kActions))
      .text("reason", reason_name(event.reason))
      .text("hint", reason_hint(event.reason))
      .text("detail", event.detail)
      .text("rule", event.rule)
      .text("host", event.host)
      .text("address", event.address ? event.address->text() : "")
      .number("port", event.port)
      .text("method", event.method)
      .text("path", event.path)
      .number("status", event.status)
      .list("credentials", event.credentials)
      .number("bytesOut", event.bytes_out)
      .number("bytesIn", event.bytes_in)
      .number("durationMs", event.duration_ms)
      .number("pid", event.pid)
      .text("comm", event.comm)
      .end();
}

void AuditLog::write(const Subject& subject, const Note& note) {
  if (files_.empty()) return;
  begin(subject, std::chrono::system_clock::now(), note.layer)
      .text("action", note.action)
      .text("detail", note.detail)
      .list("credentials", note.credential)
      .text("lease", note.lease)
      .number("count", note.count)
      .end();
}

void AuditLog::flush() {
  if (pending_records_ == 0) {
    for (AuditSink& file : files_) file.write({});
    return;
  }
  const std::uint64_t records = pending_records_;
  if (lost_records_ > 0) {
    pending_.insert(0, "\n");  // the failed write may have left half a line
    write({}, Note{.action = "records-lost", .detail = failure_, .count = lost_records_});
  }
  // A crash between the two writes leaves a gap in the numbers, never a number used twice.
  if (sequence_file_ && ::pwrite(sequence_file_.get(), &sequence_, sizeof sequence_, 0) < 0) {
    spdlog::warn("cannot keep the audit log's sequence number: {}", describe_errno(errno));
  }
  std::string failure;
  for (AuditSink& file : files_) {
    if (!file.write(pending_)) failure = "cannot write the audit log: " + describe_errno(errno);
  }
  // Standard error may be the very pipe that has stalled.
  pollfd errors{STDERR_FILENO, POLLOUT};
  if (failure_.empty() && !failure.empty() && ::poll(&errors, 1, 0) > 0) spdlog::warn("{}", failure);
  failure_ = std::move(failure);
  lost_records_ = failure_.empty() ? 0 : lost_records_ + records;
  pending_.clear();
  pending_records_ = 0;
}

}  // namespace postern
