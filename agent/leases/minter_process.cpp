#include "agent/leases/minter_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>

#include "agent/host/process.hpp"
#include "agent/host/signals.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kMostFailureBytes = 1024;
constexpr std::uint32_t kLongestRetryAfter = 3600;

// It gets nothing else of the agent's: no descriptor, variable, terminal or signal mask.
pid_t spawn_minter(int input, int output) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  const sigset_t all = every_signal();
  const sigset_t none{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> arguments{minter_program()};
  std::vector<std::string> environment;
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, arguments[0].c_str(), &actions, &attributes,
                                  null_terminated(arguments).data(), null_terminated(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw Error("cannot start {}, which belongs beside postern: {}", arguments[0], describe_errno(error));
  return pid;
}

JobReport read_report(const fs::path& file) {
  std::string lines = read_file(file, kMostReportBytes);
  const Secret content(lines);
  ::explicit_bzero(lines.data(), lines.size());
  JobReport report = decode_last_report(content.reveal());
  const std::string_view value = report.grant.value.reveal();
  if (value.size() > kMostMintedBytes ||
      std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    throw Error("its value cannot stand in a header");
  report.failure = printable(report.failure.substr(0, kMostFailureBytes));
  report.retry.seconds = std::min(report.retry.seconds, kLongestRetryAfter);
  report.grant.seconds = std::min(report.grant.seconds, kLongestLeaseSeconds);
  return report;
}

}  // namespace

fs::path minter_program() {
  return own_executable().parent_path() / "postern-minter";
}

void MinterProcess::start(EventLoop& loop, const Job& job, std::function<void()> when_ended) {
  const Descriptor input(check(::memfd_create("job", MFD_CLOEXEC), "make a file in memory"));
  check(write_all(input.get(), encode(job).reveal()) ? ::lseek(input.get(), 0, SEEK_SET) : -1,
        "write a file in memory");
  const Descriptor output = open_file(report_file_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
  check(::flock(output.get(), LOCK_EX), "lock {}", report_file_.native());
  pid_ = spawn_minter(input.get(), output.get());
  // Without this, the caller's next look finds that it has ended.
  process_ = open_process(pid_);
  if (process_) watch_.emplace(loop, process_.get()).when_readable(std::move(when_ended));
}

std::optional<JobReport> MinterProcess::collect() {
  int status = 0;
  if (pid_ != 0 && ::waitpid(pid_, &status, WNOHANG) == 0) return std::nullopt;
  const bool was_ours = std::exchange(pid_, 0) != 0;
  JobReport report;
  if (fs::exists(report_file_)) {
    if (!was_ours && !try_lock(report_file_)) return std::nullopt;
    try {
      report = read_report(report_file_);
    } catch (const Error& error) {
      report = {.failure = fmt::format("the minter's report makes no sense: {}", error.what()),
                .unanswered = true};
    }
  }
  if (!report.succeeded && report.failure.empty()) {
    report.failure = WIFSIGNALED(status) ? fmt::format("the minter was ended by signal {}", WTERMSIG(status))
                                         : "the minter ended before it had finished";
  }
  return report;
}

}  // namespace postern
