// postern-core: all of the agent that runs as root. `postern agent` turns into it, with the settings as its
// standard input.
#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include "agent/core/daemon/daemon.hpp"
#include "common/error.hpp"
#include "common/host/process.hpp"

int main(int argc, char**) {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  send_messages_to_stderr();
  if (argc != 1 || ::fcntl(STDIN_FILENO, F_GET_SEALS) < 0) {
    spdlog::error("postern starts this program when it needs it: run `postern agent`");
    return 2;
  }
  // Unless they are set, glibc raises both thresholds after a large free(). The heap then keeps the 12 MiB
  // that libbpf needed to read the kernel's types.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 2 << 20);
  try {
    own_executable();
    const AgentSettings settings = decode_agent_settings(read_file(path_of(STDIN_FILENO)));
    check(::dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO), "close the settings");
    set_log_level(settings.log_level);
    run_daemon(settings);
    return 0;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}
