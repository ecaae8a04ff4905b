// postern-compiler: compiles one tenant's policies, with no privilege, no file and no network.
#include <fcntl.h>
#include <seccomp.h>

#include <cstdio>

#include "agent/core/requests/children.hpp"
#include "common/confinement/confinement.hpp"
#include "common/json_codec.hpp"
#include "common/messages/channel.hpp"
#include "common/policy/loader/compile.hpp"

namespace postern {
namespace {

// A policy at the loader's limits takes about 300 MiB.
constexpr std::uint32_t kMemoryMib = 768;
constexpr std::chrono::years kUntilAsked{100};
constexpr std::chrono::seconds kReplyTimeout{60};

[[noreturn]] void serve() {
  Channel channel(Descriptor(kManagerSocket), {.body_bytes = std::size_t{64} << 20U});
  const SyscallFilter filter({SCMP_SYS(poll), SCMP_SYS(ppoll)}, {.dials = false});
  enter_empty_root();
  confine(kMemoryMib, filter);
  for (;;) {
    const auto job = decode_json<Compilation>(channel.receive(kUntilAsked).body.reveal());
    try {
      channel.send(MessageType::done, encode_json(compile(job)), kReplyTimeout);
    } catch (const Error& error) {
      channel.send(MessageType::failed, error.what(), kReplyTimeout);
    }
  }
}

}  // namespace
}  // namespace postern

int main(int argc, char**) {
  if (argc != 1 || ::fcntl(postern::kManagerSocket, F_GETFD) < 0) {
    std::fputs("postern-compiler is started by postern, and is of no use by hand\n", stderr);
    return 2;
  }
  try {
    postern::serve();
  } catch (const std::exception&) {
    // The manager sees the socket close.
    ::_exit(1);
  }
}
