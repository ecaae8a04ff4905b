#include "agent/manager/leases/minter_process.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "agent/manager/link/core_link.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxFailureBytes = 1024;
constexpr std::uint32_t kMaxRetryAfter = 3600;
// A minter's own clock starts only once it is loaded, and a reply that came just in time must not be lost.
constexpr std::chrono::seconds kTimeoutGrace{5};
// A killed minter that is still there after this long is out of reach, and is not waited for.
constexpr std::chrono::seconds kKillWait{2};

JobReport read_report(const fs::path& file) {
  std::string lines = read_file(file, kMaxReportBytes);
  const Secret content(lines);
  ::explicit_bzero(lines.data(), lines.size());
  JobReport report = decode_last_report(content.reveal());
  const std::string_view value = report.grant.value.reveal();
  if (value.size() > kMaxMintedBytes ||
      std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    throw Error("its value cannot stand in a header");
  report.failure = printable(report.failure.substr(0, kMaxFailureBytes));
  report.retry.seconds = std::min(report.retry.seconds, kMaxRetryAfter);
  report.grant.seconds = std::min(report.grant.seconds, kMaxLeaseSeconds);
  return report;
}

}  // namespace

// The wall clock may have been set back since an earlier agent read it.
MinterProcess::MinterProcess(CoreLink& core, fs::path report_file, std::chrono::seconds timeout,
                             std::chrono::milliseconds age)
    : core_(core),
      report_file_(std::move(report_file)),
      timeout_(timeout),
      started_(std::chrono::steady_clock::now() - std::clamp<std::chrono::milliseconds>(age, {}, timeout)) {}

// A key whose report found no room would be lost, so the room is taken first. A revocation can do without a
// report that outlives the agent.
Descriptor MinterProcess::open_report(JobKind operation) {
  constexpr off_t kReportRoom = 64 << 10;
  try {
    Descriptor file = open_file(report_file_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    check(::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, kReportRoom), "make room in {}",
          report_file_.native());
    return file;
  } catch (const Error&) {
    if (operation != JobKind::revoke) throw;
  }
  report_in_memory_ = memory_file();
  report_file_ = path_of(report_in_memory_.get());
  return open_file(report_file_, O_WRONLY | O_APPEND);
}

void MinterProcess::start(EventLoop& loop, const Job& job, std::function<void()> when_ended) {
  const Descriptor input = memory_file(encode(job).reveal());
  const Descriptor output = open_report(job.operation);
  check(::flock(output.get(), LOCK_EX), "lock {}", report_file_.native());
  core::Helper minter = core_.ask<&core::Helpers::start_minter>(input, output);
  pid_ = minter.pid;
  // Without this, the caller's next look finds that it has ended.
  process_ = std::move(minter.link);
  if (process_) watch_.emplace(loop, process_.get()).when_readable(std::move(when_ended));
}

void MinterProcess::kill(std::string cause) {
  if (!kill_cause_.empty()) return;
  kill_cause_ = std::move(cause);
  killed_ = std::chrono::steady_clock::now();
  if (pid_ != 0) {
    core_.ask<&core::Helpers::kill_minter>(pid_);
  } else {
    core_.ask<&core::Helpers::kill_earlier_minter>(report_file_.parent_path().filename().native());
  }
}

std::size_t MinterProcess::memory() const {
  return pid_ == 0 || !kill_cause_.empty() ? 0 : core_.ask<&core::Helpers::minter_memory>(pid_);
}

bool MinterProcess::has_ended(int& status) {
  if (pid_ == 0) return !fs::exists(report_file_) || try_lock(report_file_);
  const std::optional<int> ending = core_.ask<&core::Helpers::reap_minter>(pid_);
  if (!ending) return false;
  status = *ending;
  pid_ = 0;
  return true;
}

std::optional<JobReport> MinterProcess::collect() {
  int status = 0;
  if (!has_ended(status)) {
    if (age() > timeout_ + kTimeoutGrace)
      kill(fmt::format("the minter did not finish within its timeout of {} s, and was killed",
                       timeout_.count()));
    if (kill_cause_.empty() || std::chrono::steady_clock::now() < killed_ + kKillWait) return std::nullopt;
  }
  JobReport report;
  if (fs::exists(report_file_)) {
    try {
      report = read_report(report_file_);
    } catch (const Error& error) {
      report = {.failure = fmt::format("the minter's report makes no sense: {}", error.what()),
                .unanswered = true};
    }
  }
  if (!report.succeeded && report.failure.empty()) report.failure = kill_cause_;
  if (!report.succeeded && report.failure.empty()) {
    report.failure = WIFSIGNALED(status) ? fmt::format("the minter was ended by signal {}", WTERMSIG(status))
                                         : "the minter ended before it had finished";
  }
  return report;
}

}  // namespace postern
