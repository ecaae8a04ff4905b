// The first process of a sandbox under `postern run`: it builds the view, gives up root, starts the command
// and passes signals on. When it ends, the kernel kills whatever is left.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/error.hpp"
#include "common/host/process.hpp"
#include "common/host/signals.hpp"
#include "run/launch.hpp"
#include "run/private_files.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern {
namespace {

[[noreturn]] void execute(Launch launch) {
  if (launch.takes_terminal && ::setpgid(0, 0) == 0) ::tcsetpgrp(STDIN_FILENO, ::getpid());
  sigset_t mask{};
  for (const int signal : launch.blocked_signals) ::sigaddset(&mask, signal);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);

  std::vector<std::string> variables;
  variables.reserve(launch.environment.size());
  for (const auto& [name, value] : launch.environment) variables.push_back(fmt::format("{}={}", name, value));
  std::vector<char*> environment = null_terminated(variables);
  environ = environment.data();
  ::execvp(launch.command[0].c_str(), null_terminated(launch.command).data());
  const int error = errno;
  send_notice(kInitSocket, {Notice::Kind::cannot_execute, error});
  ::_exit(error == ENOENT ? 127 : 126);
}

class Init {
 public:
  Init(const Launch& launch, Signals& signals) : signals_(signals), own_group_(launch.takes_terminal) {
    command_ = check(::fork(), "start the command");
    if (command_ == 0) execute(launch);
  }

  void run() {
    std::array<pollfd, 2> watched{{{kInitSocket, POLLIN}, {signals_.fd(), POLLIN}}};
    while (::poll(watched.data(), watched.size(), -1) >= 0 || errno == EINTR) {
      take_signals();
      if (!reap()) return;
      if (watched[0].revents == 0) continue;
      const std::optional<Notice> notice = receive_notice(kInitSocket);
      if (!notice) return;
      if (notice->kind == Notice::Kind::foreground) ::tcsetpgrp(STDIN_FILENO, command_);
      if (notice->kind == Notice::Kind::signal) pass_on(notice->value);
    }
  }

 private:
  // This process is in postern's process group, and nobody outside names it alone. So a signal that both
  // receive was sent to the group: by the terminal, or by a shell.
  void take_signals() {
    while (const auto signal = signals_.take()) {
      if (signal->sender == 0) sent_to_group_.insert(signal->number);
    }
  }

  void pass_on(int signal) {
    const bool to_group = sent_to_group_.erase(signal) > 0;
    if (own_group_ && (to_group || signal == SIGCONT)) {
      ::kill(-command_, signal);
    } else if (!to_group) {
      ::kill(command_, signal);
    }
  }

  // False once the command has ended.
  bool reap() const {
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (child != command_) continue;
      if (!WIFSTOPPED(status)) {
        send_notice(kInitSocket, {Notice::Kind::ended, status});
        return false;
      }
      send_notice(kInitSocket, {Notice::Kind::stopped, WSTOPSIG(status)});
    }
    return true;
  }

  Signals& signals_;
  bool own_group_;
  pid_t command_ = 0;
  std::set<int> sent_to_group_;
};

}  // namespace

int run_init(void (*serve)(Descriptor socket)) {
  try {
    if (::getpid() != 1) throw Error("{} is started by `postern run` alone", kInitName);
    ::prctl(PR_SET_NAME, std::string(kInitName).c_str());
    const Launch launch = decode_launch(read_file(path_of(kInitLaunchFile)));
    check(::close_range(kInitLaunchFile, ~0U, 0), "close inherited files");
    check(::fcntl(kInitSocket, F_SETFD, FD_CLOEXEC), "keep init's socket from the command");
    enter_view(launch.view,
               {launch.staging, launch.uid, launch.gid, launch.accept_host_sockets,
                [](const std::string& text) { send_notice(kInitSocket, {Notice::Kind::warning, 0, text}); }});
    check(::chdir(launch.directory.c_str()), "enter {}", launch.directory.native());
    become_user(launch.uid, launch.gid, launch.groups);
    check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to postern");
    install_syscall_filter(
        {.refuses_mount_namespaces =
             std::ranges::count(launch.view, ViewStep::Kind::pinned, &ViewStep::kind) > 0});
    if (launch.command.empty()) {
      send_notice(kInitSocket, {Notice::Kind::ready});
      serve(Descriptor(kInitSocket));
      return 0;
    }
    Signals signals(every_signal());
    for (const auto& [path, content] : launch.home_files) workspace::create_file(path, {content});
    const PrivateFiles private_files(launch.private_folders);
    Init(launch, signals).run();
    ::kill(-1, SIGKILL);
    if (const std::string added = private_files.describe_added(); !added.empty())
      send_notice(kInitSocket, {Notice::Kind::lost, 0, added});
    return 0;
  } catch (const std::exception& error) {
    send_notice(kInitSocket, {Notice::Kind::failed, 0, error.what()});
    return 1;
  }
}

}  // namespace postern
