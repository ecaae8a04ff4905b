// The sockets to which the programs steer a sandbox.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>

#include "agent/core/datapath/socket/socket_enforcement.hpp"
#include "common/error.hpp"
#include "common/host/process.hpp"
#include "common/messages/spawn.hpp"

namespace postern {
namespace {

struct Kind {
  int family;
  int type;
};

constexpr std::array<Kind, 4> kKinds{
    {{AF_INET, SOCK_STREAM}, {AF_INET, SOCK_DGRAM}, {AF_INET6, SOCK_STREAM}, {AF_INET6, SOCK_DGRAM}}};
constexpr std::size_t kV4Kinds = 2;

int option_of(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  ::getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

bool start_listening(int socket, const Kind& kind, std::uint16_t port, bool on_loopback) {
  const auto hosts = on_loopback ? std::array{"127.0.0.1", "::1"} : std::array{"0.0.0.0", "::"};
  sockaddr_storage address{};
  const socklen_t size =
      Endpoint::parse(hosts[kind.family == AF_INET ? 0 : 1], port).value().to_sockaddr(address);
  // Connections of an earlier listener may linger on the port.
  const int reuse = int{!on_loopback && kind.type == SOCK_STREAM};
  ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  // The path to a client is within the node, where BBR's pacing only costs timers. Every kernel has Reno.
  constexpr std::string_view kUnpaced = "reno";
  if (kind.type == SOCK_STREAM)
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  return ::bind(socket, reinterpret_cast<const sockaddr*>(&address), size) == 0 &&
         (kind.type != SOCK_STREAM || ::listen(socket, SOMAXCONN) == 0);
}

}  // namespace

Listeners SocketEnforcement::open_listeners(const Descriptor& network_namespace, std::uint16_t port,
                                            const PodLink* /*link*/) {
  return listen_in(network_namespace, port, true);
}

Listeners SocketEnforcement::listen_in(const Descriptor& network_namespace, std::uint16_t port,
                                       bool on_loopback) {
  // Each is a descriptor, or an errno below zero.
  const auto made = run_in_cgroup(worker_, [&] {
    std::array<int, kKinds.size()> sockets{};
    const bool entered = ::setns(network_namespace.get(), CLONE_NEWNET) == 0;
    for (std::size_t index = 0; index < kKinds.size(); ++index) {
      const int type = kKinds[index].type | SOCK_NONBLOCK | SOCK_CLOEXEC;
      sockets[index] = entered ? ::socket(kKinds[index].family, type, 0) : -1;
      if (sockets[index] < 0) sockets[index] = -errno;
    }
    return sockets;
  });
  Listeners listeners;
  for (const int socket : made) listeners.sockets.emplace_back(socket);

  for (std::size_t index = 0; index < kKinds.size(); ++index) {
    if (made[index] >= 0) {
      // Marked first, or a waiting call could take it for a stranger's.
      mark_listener(made[index]);
      if (start_listening(made[index], kKinds[index], port, on_loopback) ||
          (on_loopback && start_listening(made[index], kKinds[index], 0, true)))
        continue;
    }
    const int error = made[index] < 0 ? -made[index] : errno;
    if (index == kV4Kinds && (error == EAFNOSUPPORT || error == EADDRNOTAVAIL)) {
      listeners.sockets.resize(kV4Kinds);
      break;
    }
    if (!on_loopback) throw Error("cannot open the worker's listeners: {}", describe_errno(error));
    throw Error("cannot listen on loopback in the sandbox's network namespace: {}; is its device lo up?",
                describe_errno(error));
  }
  return listeners;
}

std::optional<Listeners> SocketEnforcement::recover_listeners(pid_t worker) {
  const Descriptor process = open_process(worker);
  Listeners listeners;
  for (int fd = kWorkerDescriptorBase + static_cast<int>(SpawnDescriptor::tcp4); const Kind& kind : kKinds) {
    Descriptor socket = copy_descriptor(process, fd++);
    if (!socket || !is_listener(socket.get()) || option_of(socket.get(), SO_DOMAIN) != kind.family ||
        option_of(socket.get(), SO_TYPE) != kind.type ||
        option_of(socket.get(), SO_ACCEPTCONN) != int{kind.type == SOCK_STREAM}) {
      break;
    }
    listeners.sockets.push_back(std::move(socket));
  }
  const std::size_t count = listeners.sockets.size();
  if (count != kV4Kinds && count != kKinds.size()) return std::nullopt;
  return listeners;
}

// 0 where the worker has no such listener.
std::uint16_t SocketEnforcement::port_of(const Steering& steering, std::size_t index) {
  if (steering.listeners == nullptr) return steering.awaited_port;
  if (index >= steering.listeners->sockets.size()) return 0;
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getsockname(steering.listeners->sockets[index].get(), reinterpret_cast<sockaddr*>(&address), &size);
  return Endpoint::from_sockaddr(address).value_or(Endpoint{}).port;
}

}  // namespace postern
