// postern-manager: decides all that the agent does, with no privilege. The core starts it, and carries out
// what needs root.
#include <fcntl.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <seccomp.h>
#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "agent/manager/daemon/daemon.hpp"
#include "common/confinement/confinement.hpp"

namespace postern {
namespace {

// At the same paths as outside, so that its messages name the real files.
void share_state(const CoreSettings& node) {
  const auto share = [](const fs::path& path) {
    check(::mount(path.c_str(), path.relative_path().c_str(), nullptr, MS_BIND, nullptr),
          "share {} with the manager", path.native());
  };
  for (const char* name : kManagerFolders) {
    make_directory((private_directory(node) / name).relative_path(), 0700);
    share(private_directory(node) / name);
  }
  open_file((node.state_directory / kSequenceFile).relative_path(), O_RDONLY | O_CREAT, 0600);
  share(node.state_directory / kSequenceFile);
  // For its own descriptors, and the boot's ID. It shows no other process.
  make_directory("proc", 0555);
  check(::mount("postern", "proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=2"),
        "mount /proc for the manager");
}

void confine_manager(const fs::path& state_directory) {
  // A service manager signals every process of the unit, and the core says when to end.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ}) ::signal(signal, SIG_IGN);
  ::OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr);
  const SyscallFilter filter({SCMP_SYS(sendmsg), SCMP_SYS(poll), SCMP_SYS(ppoll)},
                             {.dials = false, .files = true});
  check(::unshare(CLONE_NEWNET), "leave the network");
  enter_empty_root({}, [&] { share_state({.state_directory = state_directory}); });
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  drop_bounding_set();
  become_user(kManagerUser);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  filter.load();
}

}  // namespace
}  // namespace postern

int main(int argc, char**) {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  send_messages_to_stderr();
  const char* state_directory = std::getenv(kStateVariable);
  if (argc != 1 || state_directory == nullptr) {
    spdlog::error("postern starts this program when it needs it: run `postern agent`");
    return 2;
  }
  // Or else the heap keeps what the largest policy needed.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 2 << 20);
  // The core kills a manager whose socket closes, so that stays open until the exit.
  CoreSocket core{Descriptor(kCoreSocket)};
  try {
    confine_manager(state_directory);
    const AgentSettings settings = decode_agent_settings(read_file(path_of(STDIN_FILENO)));
    check(::ftruncate(STDIN_FILENO, 0), "wipe the settings");
    set_log_level(settings.log_level);
    run_manager(settings, core);
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    ::_exit(1);
  }
  ::_exit(0);
}
