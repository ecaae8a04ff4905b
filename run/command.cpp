#include "run/command.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/error.hpp"
#include "common/host/process.hpp"
#include "common/host/unix_socket.hpp"

namespace postern {
namespace {

bool is_in_foreground() {
  return ::tcgetpgrp(STDIN_FILENO) == ::getpgrp();
}

// The command normally stays in postern's process group, so that a pipeline shares the terminal and
// Ctrl-C reaches a calling script. But a shell inside a PID namespace cannot name that group, to hand the
// terminal back to it. So where postern is a whole job, the command gets a group of its own.
bool is_whole_foreground_job() {
  return ::getpgrp() == ::getpid() && is_in_foreground() && ::isatty(STDOUT_FILENO) == 1;
}

// Without its terminal, a process stays in its group, and still gets the terminal's signals.
bool adopt_standard_files(const StandardFiles& files) {
  for (int fd = STDIN_FILENO; const Descriptor& file : files.replacements) {
    if (file && ::dup2(file.get(), fd) < 0) return false;
    ++fd;
  }
  return !files.terminal_to_leave || ::ioctl(files.terminal_to_leave.get(), TIOCNOTTY) == 0;
}

class StandIn {
 public:
  StandIn(EventLoop& loop, Signals& signals, int socket, bool gave_terminal)
      : loop_(loop),
        signals_(signals),
        socket_(socket),
        gave_terminal_(gave_terminal),
        holds_terminal_(!gave_terminal),
        signal_watch_(loop, signals.fd()),
        socket_watch_(loop, socket) {
    watch_signals();
    watch_socket();
  }
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn() { take_terminal(); }

  Outcome outcome() const {
    if (!failure_.empty()) throw Error("{}", failure_);
    return outcome_;
  }

 private:
  void watch_signals() {
    signal_watch_.when_readable([this] {
      while (const auto signal = signals_.take()) {
        // These are about postern's own children and writes.
        if (signal->number == SIGCHLD || signal->sender == ::getpid()) continue;
        if (signal->number == SIGCONT) give_terminal();
        send_notice(socket_, {Notice::Kind::signal, signal->number});
      }
      watch_signals();
    });
  }

  void watch_socket() {
    socket_watch_.when_readable([this] {
      const std::optional<Notice> notice = receive_notice(socket_);
      if (!notice) return loop_.stop();
      watch_socket();
      if (notice->kind == Notice::Kind::warning) spdlog::warn("{}", notice->text);
      if (notice->kind == Notice::Kind::failed) failure_ = notice->text;
      if (notice->kind == Notice::Kind::cannot_execute) outcome_.exec_error = notice->value;
      if (notice->kind == Notice::Kind::ended) outcome_.wait_status = notice->value;
      if (notice->kind == Notice::Kind::lost) outcome_.lost = notice->text;
      if (notice->kind == Notice::Kind::stopped) stop_too(notice->value);
    });
  }

  void stop_too(int signal) {
    // With no terminal, SIGSTOP is not job control, and whoever sent it will continue the command alone.
    if (is_pending(SIGCONT) || (signal == SIGSTOP && ::tcgetpgrp(STDIN_FILENO) < 0)) return;
    take_terminal();
    suffer(signal);
    if (is_pending(SIGCONT)) return;
    // The kernel discarded the stop, as there is no shell to continue this group. It would have done the
    // same for the command.
    give_terminal();
    send_notice(socket_, {Notice::Kind::signal, SIGCONT});
  }

  void give_terminal() {
    if (!gave_terminal_ || !is_in_foreground()) return;
    send_notice(socket_, {Notice::Kind::foreground});
    holds_terminal_ = false;
  }

  void take_terminal() {
    if (!std::exchange(holds_terminal_, true)) ::tcsetpgrp(STDIN_FILENO, ::getpgrp());
  }

  EventLoop& loop_;
  Signals& signals_;
  int socket_;
  bool gave_terminal_;
  bool holds_terminal_;
  Watch signal_watch_;
  Watch socket_watch_;
  Outcome outcome_{.wait_status = SIGKILL};  // unless init lives to tell
  std::string failure_;
};

}  // namespace

pid_t start_init(const Launch& launch, const Cgroup& cgroup, const Descriptor& network_namespace, int socket,
                 const StandardFiles& files) {
  const Descriptor file(check(::memfd_create("launch", MFD_CLOEXEC), "make a file in memory"));
  check(write_all(file.get(), encode_launch(launch)) ? 0 : -1, "write a file in memory");
  std::vector<std::string> arguments{std::string(kInitName)};
  const std::vector<char*> argv = null_terminated(arguments);

  const pid_t init = fork_into(cgroup, CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS);
  if (init != 0) return init;
  // The cgroup namespace comes last, so that its root is the sandbox's cgroup.
  const int launch_file = ::fcntl(file.get(), F_DUPFD_CLOEXEC, kInitLaunchFile + 1);
  socket = ::fcntl(socket, F_DUPFD_CLOEXEC, kInitLaunchFile + 1);
  if (adopt_standard_files(files) && ::setns(network_namespace.get(), CLONE_NEWNET) == 0 &&
      ::unshare(CLONE_NEWCGROUP) == 0 && ::dup2(socket, kInitSocket) >= 0 &&
      ::dup2(launch_file, kInitLaunchFile) >= 0) {
    ::execve("/proc/self/exe", argv.data(), &argv.back());
  }
  send_notice(socket, {Notice::Kind::failed, 0,
                       "cannot start the sandbox's first process: " + describe_errno(errno)});
  ::_exit(1);
}

Outcome run_command(EventLoop& loop, Signals& signals, Launch launch, const Cgroup& cgroup,
                    const Descriptor& network_namespace, StandardFiles files) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (::sigismember(&signals.earlier_mask(), signal) == 1) launch.blocked_signals.push_back(signal);
  }
  launch.takes_terminal = is_whole_foreground_job() && !files.terminal_to_leave;
  auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  const pid_t init = start_init(launch, cgroup, network_namespace, theirs.get(), files);
  theirs.reset();
  files = {};

  const StandIn stand_in(loop, signals, ours.get(), launch.takes_terminal);
  for (bool ended = false; !ended;) {
    try {
      loop.run();
      ended = true;
    } catch (const Error& error) {
      // Such as a worker that would not start again. The sandbox stays closed meanwhile.
      spdlog::warn("{}", error.what());
    }
  }
  // This returns only when every process of the namespace has gone.
  TEMP_FAILURE_RETRY(::waitpid(init, nullptr, 0));
  return stand_in.outcome();
}

}  // namespace postern
