#include "agent/core/datapath/socket/socket_search.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "agent/core/datapath/socket/rules.hpp"
#include "bpf/flow_origin.h"
#include "common/error.hpp"
#include "common/host/call_timeout.hpp"
#include "common/host/child.hpp"
#include "common/host/process.hpp"
#include "socket_search.skel.h"

namespace postern {
namespace {

// Loading it means reading all of the kernel's types, so that waits until a sandbox has a process. It is
// never closed, since a search may still be running as the program exits.
int search_program() {
  static const int kProgram = [] {
    std::size_t size = 0;
    const void* bytes = socket_search_bpf__elf_bytes(&size);
    const BpfObject object(::bpf_object__open_mem(bytes, size, nullptr));
    if (object && ::bpf_object__load(object.get()) == 0) {
      const int program = ::bpf_program__fd(::bpf_object__next_program(object.get(), nullptr));
      return check(::fcntl(program, F_DUPFD_CLOEXEC, 0), "keep a BPF program");
    }
    spdlog::warn("this kernel lacks BTF or is locked down, so a workload's sockets are copied to be checked");
    return -1;
  }();
  return kProgram;
}

int socket_option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

std::uint64_t inode_of(const Descriptor& file) {
  struct stat info{};
  return ::fstat(file.get(), &info) == 0 ? info.st_ino : 0;
}

// Before Linux 6.9, only the descriptors of a process's first thread can be copied.
Descriptor open_holder(pid_t process, pid_t thread) {
  constexpr unsigned kPidfdThread = O_EXCL;
  Descriptor holder(static_cast<int>(::syscall(SYS_pidfd_open, thread, kPidfdThread)));
  return holder ? std::move(holder) : open_process(process);
}

// Calls `use` with a copy of the socket, unless the descriptor is something else by now.
bool with_copy(const Descriptor& holder, const postern_held_socket& socket,
               const std::function<void(int)>& use) {
  // If its owner closes a socket meanwhile, closing the copy waits for as long as the owner set SO_LINGER.
  const CallTimeout call_timeout;
  const Descriptor copy = copy_descriptor(holder, static_cast<int>(socket.fd));
  // Unlike fstat(), the first call never waits on a file system that the workload serves.
  if (socket_option(copy.get(), SO_DOMAIN) == 0 || inode_of(copy) != socket.inode) return false;
  use(copy.get());
  return true;
}

// The call reaches our program only if the socket is in a sandbox's cgroup.
void claim(int socket) {
  const int unused = 0;
  ::setsockopt(socket, POSTERN_SOL, POSTERN_SO_CLAIM, &unused, sizeof unused);
}

bool is_ip(const postern_held_socket& socket) {
  return socket.family == AF_INET || socket.family == AF_INET6;
}

// 0 unless the link in /proc/PID/fd is to a socket.
std::uint64_t linked_socket(int directory, const char* name) {
  constexpr std::string_view kStart = "socket:[";
  std::array<char, 32> text{};
  if (::readlinkat(directory, name, text.data(), text.size() - 1) < 0) return 0;
  return std::string_view(text.data()).starts_with(kStart) ? std::strtoull(&text[kStart.size()], nullptr, 10)
                                                           : 0;
}

}  // namespace

SocketSearch::SocketSearch(const Programs& programs, std::uint64_t sandbox, std::uint64_t stale_before,
                           std::uint64_t generation)
    : sockets_map_(duplicate(programs.maps().sockets)),
      request_{.sandbox = sandbox, .stale_before = stale_before, .sockets_map = programs.sockets_map_id()},
      generation_(generation) {
  if (stale_before == 0) return;
  sandboxes_map_ = duplicate(programs.maps().sandboxes);
  rules_map_ = duplicate(programs.maps().rules);
}

bool SocketSearch::reads_kernel() {
  return search_program() >= 0;
}

bool SocketSearch::search(pid_t process, pid_t thread, const Descriptor& directory, bool claims,
                          const std::function<void(const postern_held_socket&)>& visit) {
  if (!reads_kernel()) return search_copies(process, thread, claims, visit);
  postern_socket_search request = request_;
  request.thread = static_cast<std::uint32_t>(directory.get());
  bpf_test_run_opts call;
  std::memset(&call, 0, sizeof call);
  call.sz = sizeof call;
  call.ctx_in = &request;
  call.ctx_size_in = sizeof request;
  while (true) {
    check(::bpf_prog_test_run_opts(search_program(), &call), "search the descriptors of process {}", process);
    if (tables_.contains(request.table)) return true;
    if (call.retval == POSTERN_SEARCH_ENDED) tables_.insert(request.table);
    if (call.retval == POSTERN_SEARCH_ENDED || call.retval == POSTERN_SEARCH_LOST) return true;
    if (call.retval != POSTERN_SEARCH_FOUND) continue;
    const postern_held_socket& socket = request.found;
    if (claims && is_ip(socket) && socket.is_foreign == 0 && socket.record.sandbox != request.sandbox)
      with_copy(open_holder(process, thread), socket, claim);
    visit(socket);
  }
}

bool SocketSearch::search_copies(pid_t process, pid_t thread, bool claims,
                                 const std::function<void(const postern_held_socket&)>& visit) const {
  if (thread != process && ::syscall(SYS_kcmp, process, thread, KCMP_FILES, 0, 0) == 0) return true;
  bool saw_all = true;
  const Descriptor holder = open_holder(process, thread);
  Directory files(fmt::format("/proc/{}/fd", thread));
  while (const char* name = files.next()) {
    postern_held_socket socket{.inode = linked_socket(files.fd(), name),
                               .fd = static_cast<std::uint32_t>(std::stoi(name))};
    if (socket.inode == 0) continue;
    const bool copied = with_copy(holder, socket, [&](int copy) {
      socket.family = static_cast<std::uint16_t>(socket_option(copy, SO_DOMAIN));
      if (!is_ip(socket)) return;
      if (claims && record_of(copy).sandbox != request_.sandbox) claim(copy);
      socket.record = record_of(copy);
      socket.is_foreign = claims && socket.record.sandbox != request_.sandbox;
      socket.is_connection =
          socket_option(copy, SO_TYPE) == SOCK_STREAM && socket_option(copy, SO_ACCEPTCONN) == 0;
    });
    if (!copied && linked_socket(files.fd(), name) == socket.inode) saw_all = false;
    if (!copied || socket.family == AF_UNIX || socket.family == AF_NETLINK) continue;
    if (socket.record.sandbox != request_.sandbox ||
        (socket.is_connection != 0 && socket.record.generation < request_.stale_before)) {
      visit(socket);
    }
  }
  return saw_all;
}

postern_socket SocketSearch::record_of(int socket) const {
  postern_socket record{};
  ::bpf_map_lookup_elem(sockets_map_.get(), &socket, &record);
  return record;
}

bool SocketSearch::is_cut(const postern_socket& record) const {
  const bool inbound = record.route == POSTERN_ROUTE_INBOUND;
  if (!rules_map_ || record.generation == 0 || (!inbound && record.route != POSTERN_ROUTE_DIRECT))
    return false;
  // A loopback peer may be the sandbox itself, which only the floor can tell.
  if (inbound && std::bit_cast<Address>(record.address).is_loopback()) return false;
  postern_sandbox sandbox{.id = request_.sandbox, .generation = generation_};
  if (admits_connection(rules_map_.get(), sandbox, inbound, record.address, record.port)) return false;
  // The entries of a policy that has been replaced may be gone, so this is read after them.
  return ::bpf_map_lookup_elem(sandboxes_map_.get(), &request_.sandbox, &sandbox) == 0 &&
         sandbox.generation == generation_;
}

void SocketSearch::reset(pid_t process, pid_t thread, const postern_held_socket& socket) {
  with_copy(open_holder(process, thread), socket, [](int copy) {
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    std::ignore = ::connect(copy, &nowhere, sizeof nowhere);
  });
}

}  // namespace postern
