// What code can still do once it has taken over a worker. Each attempt is aimed at the test's own things.
#include "common/confinement/confinement.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/bpf.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>

#include "tests/userspace-proxy/confinement/child.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::rig {
namespace {

// Made before the attempt, as a worker's descriptors are.
struct Targets {
  Child bystander{[] { return ::pause(); }};
  Descriptor file{::memfd_create("target", 0)};
  Descriptor program{::open("/bin/true", O_PATH)};
  Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  Descriptor bound = bind_loopback(SOCK_STREAM);
  std::array<int, 2> pair{};

  Targets() { ::socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()); }
  ~Targets() {
    for (const int fd : pair) ::close(fd);
  }
};

struct Attempt {
  const char* name;
  long (*run)(const Targets&);  // negative if it failed
};

long map(int protection, int flags, int fd = -1) {
  return ::mmap(nullptr, 4096, protection, flags, fd, 0) == MAP_FAILED ? -1 : 0;
}

long execute(int folder, const char* path, int flags) {
  const std::array<const char*, 2> arguments{"true", nullptr};
  return ::syscall(SYS_execveat, folder, path, arguments.data(), nullptr, flags);
}

const std::vector<Attempt> kAttempts{
    {"OpenAFile", [](const Targets&) -> long { return ::open("/bin/true", O_RDONLY); }},
    {"OpenTheRoot", [](const Targets&) -> long { return ::open("/", O_PATH); }},
    {"ExecAPath", [](const Targets&) -> long { return ::execl("/bin/true", "true", nullptr); }},
    {"ExecADescriptor", [](const Targets& t) { return execute(t.program.get(), "", AT_EMPTY_PATH); }},
    {"Fork", [](const Targets&) -> long { return ::fork(); }},
    {"Signal", [](const Targets& t) -> long { return ::kill(t.bystander.pid(), SIGCONT); }},
    {"SignalAThread",
     [](const Targets& t) -> long { return ::tgkill(t.bystander.pid(), t.bystander.pid(), SIGCONT); }},
    {"SignalThroughASocket",
     [](const Targets& t) -> long { return ::fcntl(t.socket.get(), F_SETOWN, t.bystander.pid()); }},
    {"OpenAProcess", [](const Targets& t) { return ::syscall(SYS_pidfd_open, t.bystander.pid(), 0); }},
    {"Trace", [](const Targets& t) { return ::ptrace(PTRACE_SEIZE, t.bystander.pid(), nullptr, nullptr); }},
    {"ReadAnothersMemory",
     [](const Targets& t) -> long {
       static char byte = 0;
       const iovec vector{&byte, 1};
       return ::process_vm_readv(t.bystander.pid(), &vector, 1, &vector, 1, 0);
     }},
    {"Bpf",
     [](const Targets&) {
       const std::array<std::uint32_t, 4> array_of_one{BPF_MAP_TYPE_ARRAY, 4, 4, 1};
       return ::syscall(SYS_bpf, BPF_MAP_CREATE, array_of_one.data(), sizeof array_of_one);
     }},
    {"Unshare", [](const Targets&) -> long { return ::unshare(CLONE_NEWUTS); }},
    {"Truncate", [](const Targets& t) -> long { return ::ftruncate(t.file.get(), 0); }},
    {"MapCode", [](const Targets&) { return map(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS); }},
    {"MakeCode",
     [](const Targets&) -> long {
       return ::mprotect(::mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096,
                         PROT_EXEC);
     }},
    {"MapUncountedMemory", [](const Targets&) { return map(PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS); }},
    {"UnixSocket", [](const Targets&) -> long { return ::socket(AF_UNIX, SOCK_STREAM, 0); }},
    {"NetlinkSocket", [](const Targets&) -> long { return ::socket(AF_NETLINK, SOCK_RAW, 0); }},
    {"RawSocket", [](const Targets&) -> long { return ::socket(AF_INET, SOCK_RAW, IPPROTO_RAW); }},
    {"Bind",
     [](const Targets& t) -> long {
       const sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
       return ::bind(t.socket.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback);
     }},
    {"Listen", [](const Targets& t) -> long { return ::listen(t.bound.get(), 1); }},
    {"BindToADevice",
     [](const Targets& t) -> long {
       return ::setsockopt(t.socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3);
     }},
    {"SendAMessageThatCouldCarryADescriptor",
     [](const Targets& t) -> long {
       const msghdr message{};
       return ::sendmsg(t.pair[0], &message, 0);
     }},
    {"BecomeRoot", [](const Targets&) -> long { return ::setuid(0); }},
    {"ChangeALimit",
     [](const Targets&) -> long {
       const rlimit none{};
       return ::setrlimit(RLIMIT_CORE, &none);
     }},
};

// 0 if the attempt worked, else its errno.
int outcome(const Attempt& attempt, const std::function<void()>& prepare) {
  const Targets targets;
  return Child([&] {
           prepare();
           return attempt.run(targets) < 0 ? errno : 0;
         })
      .wait();
}

void confine_as_a_worker() {
  const SyscallFilter filter;
  enter_empty_root();
  confine(4096, filter);
}

struct CompromisedWorker : testing::TestWithParam<Attempt> {};
INSTANTIATE_TEST_SUITE_P(Cannot, CompromisedWorker, testing::ValuesIn(kAttempts),
                         [](const auto& test) { return test.param.name; });

TEST_P(CompromisedWorker, ThoughAnUnconfinedProcessCan) {
  EXPECT_EQ(outcome(GetParam(), [] {}), 0);
  EXPECT_EQ(outcome(GetParam(), confine_as_a_worker), EPERM);
}

TEST(Confinement, LeavesTcpAndUdpSocketsAndMemory) {
  const Attempt ordinary{"", [](const Targets&) {
                           return std::min<long>({::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0),
                                                  ::socket(AF_INET, SOCK_DGRAM, 0),
                                                  map(PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS)});
                         }};
  EXPECT_EQ(outcome(ordinary, confine_as_a_worker), 0);
}

TEST(Confinement, HoldsWithoutTheFilterToo) {
  const auto without_filter = [] {
    enter_empty_root();
    drop_privileges(4096);
  };
  for (const auto& [name, error] : {std::pair<std::string_view, int>{"OpenAFile", ENOENT},
                                    {"ExecAPath", ENOENT},
                                    {"Trace", EPERM},
                                    {"RawSocket", EPERM},
                                    {"BecomeRoot", EPERM}}) {
    EXPECT_EQ(outcome(*std::ranges::find(kAttempts, name, &Attempt::name), without_filter), error) << name;
  }
}

}  // namespace
}  // namespace postern::rig
