// Prints the ways in which this process can make a socket. It connects none, and is run only in a guest.
#include <linux/io_uring.h>
#include <linux/net.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>

namespace {

// In a child, since a filter may kill the caller.
void attempt(const char* name, long (*make)()) {
  if (::fork() == 0) ::_exit(make() >= 0 ? 0 : 1);
  int status = 1;
  ::wait(&status);
  if (status == 0) std::puts(name);
}

#ifdef __x86_64__
long vsock_by_socketcall() {
  constexpr int kSocketcall32 = 102;
  auto* arguments = static_cast<std::uint32_t*>(
      ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0));
  arguments[0] = AF_VSOCK;
  arguments[1] = SOCK_STREAM;
  int result = 0;
  asm volatile("int $0x80"
               : "=a"(result)
               : "a"(kSocketcall32), "b"(SYS_SOCKET), "c"(arguments)
               : "memory", "r8", "r9", "r10", "r11");
  return result;
}
#endif

}  // namespace

int main() {
  attempt("unix", [] { return ::syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0); });
  attempt("inet", [] { return ::syscall(SYS_socket, AF_INET, SOCK_STREAM, 0); });
  attempt("inet6", [] { return ::syscall(SYS_socket, AF_INET6, SOCK_DGRAM, 0); });
  attempt("netlink", [] { return ::syscall(SYS_socket, AF_NETLINK, SOCK_RAW, 0); });
  attempt("vsock", [] { return ::syscall(SYS_socket, AF_VSOCK, SOCK_STREAM, 0); });
  // A filter compares 64 bits, of which the kernel uses 32.
  attempt("vsock-wide", [] { return ::syscall(SYS_socket, (1L << 32) | AF_VSOCK, SOCK_STREAM, 0); });
#ifdef __x86_64__
  attempt("vsock-socketcall", vsock_by_socketcall);
#endif
  // A ring can make a socket of any family.
  attempt("io_uring", [] {
    io_uring_params parameters{};
    return ::syscall(SYS_io_uring_setup, 1, &parameters);
  });
}
