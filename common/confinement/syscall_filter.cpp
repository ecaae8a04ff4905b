#include "common/confinement/syscall_filter.hpp"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <initializer_list>
#include <memory>

#include "common/descriptor.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

scmp_arg_cmp equals(unsigned argument, scmp_datum_t value) {
  return {argument, SCMP_CMP_EQ, value, 0};
}

scmp_arg_cmp masked(unsigned argument, scmp_datum_t mask, scmp_datum_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

class AllowList {
 public:
  AllowList() : context_(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release) {
    if (!context_) throw Error("cannot start a seccomp filter");
    require(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(EPERM)));
  }

  // libseccomp leaves out a call that this architecture does not have.
  void allow(int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    require(seccomp_rule_add_array(context_.get(), SCMP_ACT_ALLOW, call,
                                   static_cast<unsigned>(conditions.size()), conditions.begin()));
  }

  void report_missing(int call) {
    require(seccomp_rule_add(context_.get(), SCMP_ACT_ERRNO(ENOSYS), call, 0));
  }

  std::vector<sock_filter> compile() const {
    const Descriptor file(check(::memfd_create("seccomp", MFD_CLOEXEC), "compile the seccomp filter"));
    require(seccomp_export_bpf(context_.get(), file.get()));
    std::vector<sock_filter> program(BPF_MAXINSNS);
    const auto size = check(::pread(file.get(), program.data(), program.size() * sizeof(sock_filter), 0),
                            "read the seccomp filter");
    return {program.begin(), program.begin() + size / static_cast<ssize_t>(sizeof(sock_filter))};
  }

 private:
  static void require(int result) {
    if (result < 0) throw Error("cannot build the seccomp filter: {}", describe_errno(-result));
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_;
};

// sendmsg() is missing on purpose: without it, a worker can hand the agent no descriptor.
void allow_sockets(AllowList& list) {
  for (const int call : {SCMP_SYS(accept4), SCMP_SYS(shutdown), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
                         SCMP_SYS(sendto), SCMP_SYS(getsockopt), SCMP_SYS(getsockname)}) {
    list.allow(call);
  }
  for (const auto& [level, option] : {std::pair<unsigned, unsigned>{SOL_SOCKET, SO_LINGER},
                                      {SOL_SOCKET, SO_KEEPALIVE},
                                      {SOL_SOCKET, SO_RCVBUF},
                                      {SOL_SOCKET, SO_SNDBUF},
                                      {SOL_SOCKET, SO_RCVLOWAT},
                                      {SOL_SOCKET, SO_BUF_LOCK},
                                      {IPPROTO_TCP, TCP_MAXSEG},
                                      {IPPROTO_TCP, TCP_WINDOW_CLAMP},
                                      {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
                                      {IPPROTO_TCP, TCP_NODELAY},
                                      {IPPROTO_TCP, TCP_KEEPIDLE},
                                      {IPPROTO_TCP, TCP_KEEPINTVL}}) {
    list.allow(SCMP_SYS(setsockopt), {equals(1, level), equals(2, option)});
  }
}

void allow_dialling(AllowList& list) {
  list.allow(SCMP_SYS(connect));
  constexpr scmp_datum_t kKind = ~scmp_datum_t{SOCK_NONBLOCK | SOCK_CLOEXEC};
  for (const unsigned family : {unsigned{AF_INET}, unsigned{AF_INET6}}) {
    for (const auto& [kind, protocol] : {std::pair<unsigned, unsigned>{SOCK_STREAM, IPPROTO_TCP},
                                         {SOCK_STREAM, 0},
                                         {SOCK_DGRAM, IPPROTO_UDP},
                                         {SOCK_DGRAM, 0}}) {
      list.allow(SCMP_SYS(socket), {equals(0, family), masked(1, kKind, kind), equals(2, protocol)});
    }
  }
}

// A filter cannot read the flags of clone3(), so libc is made to fall back to clone().
void allow_threads(AllowList& list) {
  list.report_missing(SCMP_SYS(clone3));
  list.allow(SCMP_SYS(clone), {masked(0, CLONE_THREAD, CLONE_THREAD)});
  list.allow(SCMP_SYS(mprotect), {masked(2, PROT_EXEC, 0)});
  for (const int call : {SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(rt_sigaction),
                         SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity)}) {
    list.allow(call);
  }
}

// With no call that makes a link or a device, or changes an owner.
void allow_files(AllowList& list) {
  for (const int call : {SCMP_SYS(openat),     SCMP_SYS(pread64),      SCMP_SYS(pwrite64), SCMP_SYS(lseek),
                         SCMP_SYS(ftruncate),  SCMP_SYS(fallocate),    SCMP_SYS(flock),    SCMP_SYS(fstat),
                         SCMP_SYS(newfstatat), SCMP_SYS(statx),        SCMP_SYS(statfs),   SCMP_SYS(access),
                         SCMP_SYS(faccessat),  SCMP_SYS(getdents64),   SCMP_SYS(mkdir),    SCMP_SYS(mkdirat),
                         SCMP_SYS(rename),     SCMP_SYS(renameat),     SCMP_SYS(unlink),   SCMP_SYS(unlinkat),
                         SCMP_SYS(rmdir),      SCMP_SYS(memfd_create), SCMP_SYS(bind),     SCMP_SYS(listen),
                         SCMP_SYS(connect)}) {
    list.allow(call);
  }
  for (const int call : {SCMP_SYS(chmod), SCMP_SYS(fchmod)})
    list.allow(call, {masked(1, S_ISUID | S_ISGID, 0)});
  list.allow(SCMP_SYS(fchmodat), {masked(2, S_ISUID | S_ISGID, 0)});
  list.allow(SCMP_SYS(socket), {equals(0, AF_UNIX)});
  list.allow(SCMP_SYS(fcntl), {equals(1, F_DUPFD_CLOEXEC)});
  list.allow(SCMP_SYS(ioctl), {equals(1, NS_GET_USERNS)});
  list.allow(SCMP_SYS(mmap), {masked(2, PROT_EXEC, 0)});
}

void allow_descriptors(AllowList& list) {
  for (const int call :
       {SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(pipe2), SCMP_SYS(splice),
        SCMP_SYS(eventfd2), SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait),
        SCMP_SYS(epoll_pwait), SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime)}) {
    list.allow(call);
  }
  for (const int command : {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_SETPIPE_SZ}) {
    list.allow(SCMP_SYS(fcntl), {equals(1, static_cast<scmp_datum_t>(command))});
  }
  list.allow(SCMP_SYS(ioctl), {equals(1, FIONBIO)});
}

// Only private, anonymous memory, which RLIMIT_DATA counts, and none that can be executed.
void allow_memory(AllowList& list) {
  for (const int call : {SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap)}) list.allow(call);
  list.allow(SCMP_SYS(mmap),
             {masked(2, PROT_EXEC, 0), masked(3, MAP_TYPE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_HUGETLB,
                                              MAP_PRIVATE | MAP_ANONYMOUS)});
  list.allow(SCMP_SYS(madvise), {equals(2, MADV_DONTNEED)});
  list.allow(SCMP_SYS(madvise), {equals(2, MADV_POPULATE_READ)});
}

void allow_self(AllowList& list) {
  for (const int call :
       {SCMP_SYS(futex), SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(clock_gettime),
        SCMP_SYS(clock_nanosleep), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall), SCMP_SYS(exit), SCMP_SYS(exit_group)}) {
    list.allow(call);
  }
}

}  // namespace

SyscallFilter::SyscallFilter(std::initializer_list<int> also, Abilities abilities) {
  AllowList list;
  for (const int call : also) list.allow(call);
  allow_sockets(list);
  if (abilities.dials) allow_dialling(list);
  if (abilities.threads) allow_threads(list);
  if (abilities.files) allow_files(list);
  allow_descriptors(list);
  allow_memory(list);
  allow_self(list);
  program_ = list.compile();
}

void SyscallFilter::load() const {
  const sock_fprog program{static_cast<unsigned short>(program_.size()),
                           const_cast<sock_filter*>(program_.data())};
  check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "load the seccomp filter");
}

}  // namespace postern
