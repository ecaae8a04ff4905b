#include "agent/core/datapath/packet/packet_enforcement.hpp"

#include <bpf/bpf.h>
#include <netinet/in.h>

#include <algorithm>
#include <random>

#include "agent/core/datapath/packet/sentry.hpp"
#include "common/error.hpp"
#include "common/host/child.hpp"
#include "common/host/network_namespace.hpp"

namespace postern {
namespace {

constexpr std::uint16_t kDnsPort = 53;

Address address_of(const postern_address& raw) {
  return {std::bit_cast<decltype(Address::bytes)>(raw)};
}

void send_syn(const Endpoint& from, const Endpoint& to) {
  sockaddr_storage storage{};
  const auto* address = reinterpret_cast<const sockaddr*>(&storage);
  const socklen_t size = from.to_sockaddr(storage);
  const Descriptor socket(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (::bind(socket.get(), address, size) == 0)
    std::ignore = ::connect(socket.get(), address, to.to_sockaddr(storage));
}

}  // namespace

PacketEnforcement::PacketEnforcement(SocketEnforcement&& sockets, const CoreSettings& node, Stack stack)
    : SocketEnforcement(std::move(sockets)), stack_(stack), device_(node, sandbox().id()) {}

postern_sandbox PacketEnforcement::record_for(Side side) const {
  postern_sandbox record = SocketEnforcement::record_for(side);
  if (side == Side::sandbox) record = {.id = record.id, .event_interval_ns = record.event_interval_ns};
  record.by_device = 1;
  return record;
}

std::vector<std::string> PacketEnforcement::ensure() {
  std::vector<std::string> repaired = SocketEnforcement::ensure();
  std::ranges::move(device_.missing(), std::back_inserter(repaired));
  device_.ensure();
  return repaired;
}

void PacketEnforcement::activate(const Steering& steering, std::uint32_t events_per_second) {
  SocketEnforcement::activate(steering, events_per_second);
  if (!device_.is_bound()) return;
  device_.write(record_for(Side::worker));
  if (steering.listeners == nullptr) return;
  const Descriptor map = device_.open_map("listeners");
  const std::vector<Descriptor>& sockets = steering.listeners->sockets;
  // Each family has a TCP socket, then a UDP one.
  for (std::uint32_t family = 0; family < sockets.size() / 2; ++family) {
    const auto socket = static_cast<std::uint64_t>(sockets[std::size_t{family} * 2].get());
    check(::bpf_map_update_elem(map.get(), &family, &socket, BPF_ANY), "steer a device to its listener");
  }
}

// A stack answers a SYN on an open connection with an ACK (RFC 5961). The programs refuse that, and so the
// front's kernel resets the connection, with the sequence number that only the sandbox knew.
void PacketEnforcement::reset_connections() {
  if (!device_.is_bound()) return;
  const Descriptor map = device_.open_map("connections");
  std::vector<postern_connection_key> keys(POSTERN_MAX_CONNECTIONS);
  std::vector<postern_connection> connections(keys.size());
  std::uint32_t bucket = 0;
  std::uint32_t count = POSTERN_MAX_CONNECTIONS;
  if (::bpf_map_lookup_batch(map.get(), nullptr, &bucket, keys.data(), connections.data(), &count, nullptr) !=
          0 &&
      errno != ENOENT)
    return;
  const NamespaceVisit visit(device_.namespaces().front);
  for (std::uint32_t at = 0; at < count; ++at) {
    const postern_connection_key& key = keys[at];
    if (key.protocol != IPPROTO_TCP || connections[at].ended == POSTERN_ENDED) continue;
    const Address remote = address_of(key.remote_address);
    const bool inbound = connections[at].route == POSTERN_ROUTE_INBOUND;
    const bool is_admitted =
        admits_connection(programs().maps().rules, record_for(Side::worker), inbound, key.remote_address,
                          inbound ? key.local_port : key.remote_port);
    // The addresses are swapped on the way.
    const Address pod = address_of(remote.is_v4() ? device_.binding().v4 : device_.binding().v6);
    if (!is_admitted) send_syn({pod, key.remote_port}, {remote, key.local_port});
  }
}

void PacketEnforcement::bind(const Descriptor& network_namespace, const PodLink& link) {
  // Neither it nor its complement is 0, which is no mark.
  const std::uint32_t mark = (std::random_device()() << 2U) | 1U;
  std::uint32_t tap = 0;
  if (stack_ == Stack::kata) {
    tap = find_tap(network_namespace, link.index);
    if (tap == 0) throw Error("its device is not joined to a tap by tc filters, as in Kata's model tcfilter");
  } else {
    const std::optional<Sentry> sentry = find_sentry(sandbox(), network_namespace);
    if (!sentry) throw Error("no sentry in its cgroup holds the packet sockets of its network namespace");
    lock_sentry_out(*sentry, mark);
  }
  device_.bind(network_namespace, link, tap, mark);
}

Listeners PacketEnforcement::open_listeners(const Descriptor& network_namespace, std::uint16_t /*port*/,
                                            const PodLink* link) {
  const std::uint64_t number = namespace_number(path_of(network_namespace.get()));
  if (number == namespace_number("/proc/1/ns/net") || number == namespace_number("/proc/self/ns/net"))
    throw Error("a sandbox with a stack of its own needs a network namespace of its own");
  if (number != namespace_number(path_of(device_.namespaces().pod.get()))) {
    const std::optional<PodLink> found = link != nullptr ? *link : read_pod_link(network_namespace);
    if (!found) throw Error("no device in its network namespace has an address");
    bind(network_namespace, *found);
  }
  Listeners listeners = listen_in(device_.namespaces().front, kDnsPort, false);
  listeners.dial_namespace = duplicate(device_.namespaces().dial.get());
  return listeners;
}

std::optional<Listeners> PacketEnforcement::recover_listeners(pid_t worker) {
  if (!device_.is_bound()) return std::nullopt;
  std::optional<Listeners> listeners = SocketEnforcement::recover_listeners(worker);
  if (listeners) listeners->dial_namespace = duplicate(device_.namespaces().dial.get());
  return listeners;
}

}  // namespace postern
