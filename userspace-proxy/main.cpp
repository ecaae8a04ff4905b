// postern-proxy: the template process, which forks a confined worker for each spawn message.
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "common/confinement/confinement.hpp"
#include "common/messages/channel.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"
#include "userspace-proxy/spawn.hpp"
#include "userspace-proxy/tls/warm_up.hpp"

namespace postern::proxy {
namespace {

constexpr Channel::Bounds kFromAgent{.body_bytes = 4096, .descriptors = 8};
constexpr std::chrono::seconds kTimeout{30};
constexpr std::chrono::years kForever{100};

// Whatever started the template, its workers get none of its variables, terminal or signal mask.
void shed_inherited_state() {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    ::explicit_bzero(*variable, std::strlen(*variable));
  }
  ::clearenv();

  const int null = check(::open("/dev/null", O_RDWR), "open /dev/null");
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    check(::dup2(null, fd), "detach from stdio");
  check(::close_range(kTemplateSocket + 1, ~0U, 0), "close inherited descriptors");

  sigset_t none;
  ::sigemptyset(&none);
  check(::sigprocmask(SIG_SETMASK, &none, nullptr), "unblock signals");
  // With SIGCHLD ignored, the kernel reaps the workers.
  for (const int number : {SIGPIPE, SIGCHLD}) std::signal(number, SIG_IGN);
}

Inheritance prepare() {
  shed_inherited_state();
  keep_memory_reserve();
  Inheritance inheritance{PublicRoots::of_system(), SyscallFilter()};
  warm_up_tls();
  enter_empty_root();
  fill_heap_holes();
  return inheritance;
}

void serve_agent() {
  Channel agent(Descriptor(kTemplateSocket), kFromAgent);
  std::optional<Inheritance> inheritance;
  std::string unfit;
  try {
    inheritance = prepare();
  } catch (const Error& error) {
    unfit = error.what();
  }

  for (;;) {
    std::string failure;
    try {
      const Message message = agent.receive(kForever);
      try {
        if (!inheritance) throw Error("{}", unfit);
        if (message.type != MessageType::spawn) throw Error("the template takes only spawn messages");
        spawn_worker(decode_spawn(message.body.reveal()), message.descriptors, *inheritance);
      } catch (const Error& error) {
        failure = error.what();
      }
    } catch (const VersionMismatch& error) {
      return agent.send(MessageType::failed, error.what(), kTimeout);
    }
    agent.send(failure.empty() ? MessageType::done : MessageType::failed, failure, kTimeout);
  }
}

}  // namespace
}  // namespace postern::proxy

int main(int argc, char**) {
  struct stat status{};
  if (argc != 1 || ::fstat(postern::kTemplateSocket, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    fmt::print(stderr,
               "postern-proxy is started by postern, and is of no use by itself: see postern --help\n");
    return 2;
  }
  try {
    postern::proxy::serve_agent();
  } catch (const postern::Error&) {
    return 0;  // the agent has gone
  }
  return 1;
}
