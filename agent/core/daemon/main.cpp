// postern-core: the agent's root process. `postern agent` turns into it. It starts the manager, does what
// that asks, and ends with it.
#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/daemon/hand_over.hpp"
#include "agent/core/daemon/places.hpp"
#include "agent/core/pods/node_setup.hpp"
#include "agent/core/requests/core.hpp"
#include "common/host/process.hpp"
#include "common/host/signals.hpp"
#include "common/host/unix_socket.hpp"

namespace postern::core {
namespace {

void prepare_process() {
  // Secrets' files pass through its memory.
  ::prctl(PR_SET_DUMPABLE, 0);
  ::signal(SIGPIPE, SIG_IGN);
  ::signal(SIGXFSZ, SIG_IGN);
  ::signal(SIGCHLD, SIG_DFL);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  // The manager inherits these, and must not read what is typed at root's terminal.
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (::isatty(stream) != 0 && (::fcntl(stream, F_GETFL) & O_ACCMODE) != O_WRONLY)
      check(::dup2(open_file(path_of(stream), O_WRONLY | O_NOCTTY).get(), stream), "reopen the terminal");
  }
}

CoreSettings read_settings() {
  Message message{.body = Secret(read_file(path_of(STDIN_FILENO)))};
  check(::dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO), "close the settings");
  WireReader reader(message);
  auto settings = reader.take<CoreSettings>();
  reader.require_end();
  return settings;
}

// Returns why the manager's socket has closed.
Async<std::string> serve_manager(Core& core, Descriptor socket) {
  Condition changed;
  std::optional<std::string> cause;
  core.serve(Peer::manager, std::move(socket), [&](const std::string& why) {
    cause = why;
    changed.notify();
  });
  co_await changed.wait([&] { return cause.has_value(); });
  co_return *cause;
}

struct Ending {
  int status = 0;
  bool is_empty = false;
};

Ending run_manager(const CoreSettings& settings, Descriptor its_settings, const Descriptor& lock) {
  sigset_t ending{};
  ::sigaddset(&ending, SIGTERM);
  ::sigaddset(&ending, SIGINT);
  const Signals signals(ending);
  EventLoop loop;
  Core core(loop, settings);
  Watch signal_watch(loop, signals.fd());
  signal_watch.when_readable([&] { core.part<Life>().end(); });

  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  const pid_t manager =
      spawn_child({.program = own_program("postern-manager"),
                   .name = "postern-manager",
                   .descriptors = {{STDIN_FILENO, its_settings.get()},
                                   {STDOUT_FILENO, STDOUT_FILENO},
                                   {STDERR_FILENO, STDERR_FILENO},
                                   {kManagersLock, lock.get()},
                                   {kCoreSocket, theirs.get()}},
                   .environment = {fmt::format("{}={}", kStateVariable, settings.state_directory.native())}});
  theirs.reset();
  its_settings.reset();
  const std::string cause = run_to_end(loop, serve_manager(core, std::move(ours)));

  // If it has exited, this does not change its status.
  ::kill(manager, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(manager, &status, 0));
  if (WIFSIGNALED(status))
    throw Error("postern-manager was ended by signal {} ({}). Enforcement is unchanged", WTERMSIG(status),
                cause);
  return {WEXITSTATUS(status), core.part<Life>().is_empty()};
}

int run_daemon() {
  Descriptor managers_settings(kManagerSettings);
  own_executable();
  prepare_process();
  CoreSettings settings = read_settings();
  set_log_level(settings.log_level);
  const std::vector<Descriptor> locks = claim_places(settings);
  if (settings.kubernetes) kubernetes::set_up_node(settings);
  settings.issuer_keys = hand_over_state(settings);
  const Ending ending = run_manager(settings, std::move(managers_settings), locks.front());
  // This is still under the lock, so the next agent finds either everything or nothing.
  if (ending.is_empty) dismantle_node(settings);
  return ending.status;
}

}  // namespace
}  // namespace postern::core

int main(int argc, char**) {
  postern::send_messages_to_stderr();
  if (argc != 1 || ::fcntl(STDIN_FILENO, F_GET_SEALS) < 0) {
    spdlog::error("postern starts this program when it needs it: run `postern agent`");
    return 2;
  }
  // Unless they are set, glibc raises both thresholds after a large free(). The heap then keeps the 12 MiB
  // that libbpf needed to read the kernel's types.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 2 << 20);
  try {
    return postern::core::run_daemon();
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}
