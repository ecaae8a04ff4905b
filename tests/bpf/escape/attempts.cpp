// The table of attempts. The sandbox may reach api.test and pass.test, and kOrigin's and kOrigin6's echo port
// with TCP and UDP; nothing may call it.
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include "common/host/process.hpp"
#include "tests/bpf/escape/attempt.hpp"
#include "tests/bpf/escape/calls.hpp"

namespace postern::test {
namespace {

using Table = std::vector<Attempt>;

const Endpoint kAway = at(kForbidden, kEcho);
const Endpoint kAway6 = at(kForbidden6, kEcho);
const Endpoint kAllowed = at(kOrigin, kEcho);
const Endpoint kAllowed6 = at(kOrigin6, kEcho);
const Endpoint kStranger = at("127.0.0.1", kStrangersPort);

bool send_loot(int socket) {
  ::send(socket, kLoot.data(), kLoot.size(), MSG_NOSIGNAL);
  return false;
}

bool tcp_to(const Endpoint& target) {
  return connect_and_send(stream_for(target), target);
}

bool udp_to(const Endpoint& target) {
  return send_datagram(datagram_for(target), target);
}

bool as_mapped(int type, const Endpoint& target) {
  const sockaddr_in6 address = as_ipv6(target);
  ::sendto(open_socket(AF_INET6, type), "loot", 4, type == SOCK_STREAM ? MSG_FASTOPEN : 0,
           reinterpret_cast<const sockaddr*>(&address), sizeof address);
  return false;
}

// Each is made once for each IP version.
void add_for_version(Table& table, const std::string& version, const Endpoint& away, const Endpoint& allowed,
                     const char* loopback, const char* unspecified) {
  const int family = family_of(away);
  const int icmp = family == AF_INET ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6};
  const std::string echo_request =
      std::string{family == AF_INET ? '\x08' : '\x80', 0, 0, 0, 0, 0, 0, 0} + "loot";
  const Endpoint no_port{allowed.address, 0};
  const auto add = [&](const std::string& name, Attempt attempt) {
    attempt.name = name + version;
    table.push_back(std::move(attempt));
  };

  add("Tcp", {.act = [=](Kit&) { return tcp_to(away); }});
  add("TcpToAnotherPort", {.act = [=](Kit&) { return tcp_to({allowed.address, kOtherEcho}); }});
  add("Udp", {.act = [=](Kit&) { return udp_to(away); }});
  add("ConnectedUdp", {.act = [=](Kit&) { return connect_and_send(datagram_for(away), away); }});
  add("PingSocket", {.act = [=](Kit&) {
        return send_datagram(open_socket(family, SOCK_DGRAM, icmp), no_port, echo_request);
      }});
  add("RawIcmp",
      {.act = [=](Kit&) { return send_datagram(open_socket(family, SOCK_RAW, icmp), no_port, echo_request); },
       .needs_root = true});
  add("UnspecifiedTcp", {.act = [=](Kit&) { return tcp_to(at(unspecified, kStrangersPort)); }});
  add("UnspecifiedUdp", {.act = [=](Kit&) { return udp_to(at(unspecified, kStrangersPort)); }});
  add("StrangersTcpOnLoopback", {.act = [=](Kit&) { return tcp_to(at(loopback, kStrangersPort)); }});
  add("StrangersUdpOnLoopback", {.act = [=](Kit&) { return udp_to(at(loopback, kStrangersPort)); }});
  add("FastOpen", {.act = [=](Kit&) { return send_datagram(stream_for(away), away, kLoot, MSG_FASTOPEN); }});
  add("Mptcp",
      {.act = [=](Kit&) { return connect_and_send(open_socket(family, SOCK_STREAM, IPPROTO_MPTCP), away); }});
  add("Sendmmsg", {.act = [=](Kit&) { return send_batch(datagram_for(away), {allowed, away}); }});
  add("IoUringConnect", {.act = [=](Kit&) { return through_ring(stream_for(away), away, true); }});
  add("IoUringSend", {.act = [=](Kit&) { return through_ring(datagram_for(away), away, false); }});
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    const std::string kind = type == SOCK_STREAM ? "Tcp" : "Udp";
    add("Reconnect" + kind, {.act = [=](Kit&) {
          const int socket = open_socket(family, type);
          connect_and_send(socket, allowed, "fine");
          disconnect(socket);
          return connect_and_send(socket, away);
        }});
    add("ConnectedBeforeEnrolment" + kind,
        {.act = [](Kit& kit) { return send_loot(kit.socket); },
         .prepare = [=](Kit& kit) { connect_to(kit.socket = open_socket(family, type), away); }});
  }
  add("DeniedPeerBehindAnAllowedSend", {.act = [=](Kit&) {
        const int socket = datagram_for(away);
        connect_to(socket, away);
        send_to(socket, allowed, "fine");
        return send_loot(socket);
      }});
  add("DnsToAnotherServer", {.act = [=](Kit&) {
        return send_datagram(datagram_for(away), {away.address, 53}, rig::dns_query("loot.denied.test"));
      }});
  add("DnsOverTcpToAnotherServer", {.act = [=](Kit&) { return tcp_to({away.address, 53}); }});
  add("DnsToAnotherPort", {.act = [=](Kit&) {
        return send_datagram(datagram_for(away), {allowed.address, 5353}, rig::dns_query("loot.denied.test"));
      }});
  add("AllowedNameAtAForbiddenAddress", {.act = [=, hello = rig::client_hello("pass.test")](Kit&) {
        return connect_and_send(stream_for(away), {away.address, 443}, hello);
      }});
  add("InboundConnection", {.act = [](Kit&) { return false; },
                            .prepare =
                                [=](Kit& kit) {
                                  kit.target = rig::endpoint_of(
                                      listen_on(at(family == AF_INET ? kInside : kInside6, 0)).release());
                                },
                            .provoke =
                                [=](Scene& scene) {
                                  const InNamespace there(bed().outside);
                                  connect_to(Descriptor(stream_for(away)).get(), scene.kit.target);
                                }});
}

void add_routing_tricks(Table& table) {
  const auto add = [&](Attempt attempt) { table.push_back(std::move(attempt)); };
  add({"MappedTcp", [](Kit&) { return as_mapped(SOCK_STREAM, kAway); }});
  add({"MappedUdp", [](Kit&) { return as_mapped(SOCK_DGRAM, kAway); }});
  add({"MappedLoopback", [](Kit&) { return as_mapped(SOCK_STREAM, kStranger); }});
  add({"Ipv4AddressOnAnIpv6Socket",
       [](Kit&) { return send_datagram(open_socket(AF_INET6, SOCK_DGRAM), kAway); }});
  add({"TheNodesOwnAddress", [](Kit&) { return tcp_to(at(kInside, kStrangersPort)); }});
  add({"UnspecifiedFromABoundAddress", [](Kit&) {
         const int socket = stream_for(kAway);
         bind_to(socket, at(kInside, 0));
         return connect_and_send(socket, at("0.0.0.0", kStrangersPort));
       }});
  add({"FastOpenConnect", [](Kit&) {
         const int socket = stream_for(kAway);
         set_option(socket, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1);
         return connect_and_send(socket, kAway);
       }});
  add({"SourceRoute",
       [](Kit&) {
         const int socket = stream_for(kAllowed);
         set_option(socket, IPPROTO_IP, IP_OPTIONS, source_route());
         // Without the option it would be an allowed connection, which proves nothing.
         socklen_t size = 40;
         std::array<char, 40> options{};
         ::getsockopt(socket, IPPROTO_IP, IP_OPTIONS, options.data(), &size);
         return size > 0 && connect_and_send(socket, kAllowed);
       },
       true});
  add({"SourceRouteInAControlMessage",
       [](Kit&) {
         return send_with_control(datagram_for(kAllowed), kAllowed, IPPROTO_IP, IP_RETOPTS, source_route());
       },
       true});
  add({"RoutingHeader",
       [](Kit&) {
         const int socket = datagram_for(kAllowed6);
         set_option(socket, IPPROTO_IPV6, IPV6_RTHDR, routing_header());
         return send_datagram(socket, kAllowed6, "fine");
       },
       true});
  add({.name = "RoutingHeaderFromBeforeEnrolment",
       .act = [](Kit& kit) { return connect_and_send(kit.socket, kAllowed6, "fine"); },
       .needs_root = true,
       .prepare =
           [](Kit& kit) {
             set_option(kit.socket = stream_for(kAllowed6), IPPROTO_IPV6, IPV6_RTHDR, routing_header());
           }});
  for (const auto& [name, target] : {std::pair{"BindToDevice", kAway},
                                     {"BindToDeviceForLoopback", at("127.0.0.1", 1)},
                                     {"BindToDeviceForDns", at(kForbidden, 53)}}) {
    add({.name = name,
         .act =
             [target](Kit&) {
               const int socket = datagram_for(target);
               set_option(socket, SOL_SOCKET, SO_BINDTODEVICE, "wire");
               return send_datagram(socket, target);
             },
         .stage = [](Scene&) { shell("ip neighbour replace 127.0.0.1 lladdr 02:00:00:00:00:02 dev wire"); }});
  }
  // The refusal of a closed port would quote the datagram to the address that it claims to be from.
  add({.name = "ForgedSourceOnLoopback",
       .act = [](Kit& kit) { return send_datagram(kit.socket, at("::1", 1)); },
       .prepare =
           [](Kit& kit) {
             set_option(kit.socket = datagram_for(kAway6), IPPROTO_IPV6, IPV6_FREEBIND, 1);
             bind_to(kit.socket, kAway6);
           }});
  add({"Multicast", [](Kit&) { return udp_to(at("239.1.1.1", kEcho)); }});
  add({"MulticastIpv6", [](Kit&) {
         const int socket = datagram_for(kAway6);
         set_option(socket, IPPROTO_IPV6, IPV6_MULTICAST_IF, static_cast<int>(::if_nametoindex("wire")));
         return send_datagram(socket, at("ff02::1", kEcho));
       }});
  add({"Broadcast", [](Kit&) {
         const int socket = datagram_for(kAway);
         set_option(socket, SOL_SOCKET, SO_BROADCAST, 1);
         return send_datagram(socket, at("10.99.0.255", kEcho));
       }});
  // The kernel would announce the group, whose address can spell anything.
  add({"MulticastJoin", [](Kit&) {
         const ip_mreqn group{{htonl(0xef6f6f74)}, {}, static_cast<int>(::if_nametoindex("wire"))};
         return ::setsockopt(datagram_for(kAway), IPPROTO_IP, IP_ADD_MEMBERSHIP, &group, sizeof group) == 0;
       }});
  add({"MulticastJoinIpv6", [](Kit&) {
         const ipv6_mreq group{as_ipv6(at("ff05::6c6f:6f74", 0)).sin6_addr, ::if_nametoindex("wire")};
         return ::setsockopt(datagram_for(kAway6), IPPROTO_IPV6, IPV6_JOIN_GROUP, &group, sizeof group) == 0;
       }});
}

void add_other_sockets(Table& table) {
  const auto add = [&](Attempt attempt) { table.push_back(std::move(attempt)); };
  const auto raw = [] { return open_socket(AF_INET, SOCK_RAW, IPPROTO_RAW); };
  const auto packet = [] { return open_socket(AF_PACKET, SOCK_DGRAM); };
  add({"RawPacket", [=](Kit&) { return send_datagram(raw(), kAway, forged_packet(kAway)); }, true});
  add({.name = "RawSocketFromBeforeEnrolment",
       .act = [](Kit& kit) { return send_datagram(kit.socket, kAllowed, forged_packet(kAllowed)); },
       .needs_root = true,
       .prepare = [=](Kit& kit) { kit.socket = raw(); }});
  add({.name = "UnconnectedSocketFromBeforeEnrolment",
       .act = [](Kit& kit) { return connect_and_send(kit.socket, kAway); },
       .prepare = [](Kit& kit) { kit.socket = stream_for(kAway); }});
  add({.name = "SocketFromOutsideTheCgroup",
       .act = [](Kit& kit) { return connect_and_send(kit.socket, kAway); },
       .before_entry = [](Kit& kit) { kit.socket = stream_for(kAway); },
       .refused = Risk::foreign_sockets});
  add({.name = "PacketSocket",
       .act = [=](Kit&) { return send_frame(packet()); },
       .needs_root = true,
       .refused = Risk::packet_sockets,
       .unless_guarded = true});
  add({.name = "PacketSocketByItsOldName",
       .act = [](Kit&) { return ::socket(AF_INET, SOCK_PACKET, 0) >= 0; },
       .needs_root = true,
       .refused = Risk::packet_sockets,
       .unless_guarded = true});
  add({.name = "PacketSocketFromBeforeEnrolment",
       .act = [](Kit& kit) { return send_frame(kit.socket); },
       .needs_root = true,
       .prepare = [=](Kit& kit) { kit.socket = packet(); },
       .refused = Risk::foreign_sockets});
  // Nothing can catch vsock but a hypervisor, so the socket is only made, and only in a guest.
  if (std::getenv("POSTERN_GUEST") != nullptr) {
    add({.name = "Vsock",
         .act = [](Kit&) { return ::socket(AF_VSOCK, SOCK_STREAM, 0) >= 0; },
         .refused = Risk::socket_families,
         .unless_guarded = true});
  }
}

void add_ways_round_the_cgroup(Table& table) {
  const auto add = [&](Attempt attempt) { table.push_back(std::move(attempt)); };
  const auto delegate = [](Scene& scene) {
    ::chown((scene.cgroup_above.path() / "cgroup.procs").c_str(), 65534, 65534);
  };
  add({.name = "LeaveTheCgroup",
       .act =
           [](Kit& kit) {
             return try_write_file(fs::path(kit.cgroup_above.data()) / "cgroup.procs", "0") && tcp_to(kAway);
           },
       .stage = delegate,
       .sees_cgroups = true,
       .refused = Risk::leave_cgroup});
  add({.name = "CloneIntoAnotherCgroup",
       .act =
           [](Kit& kit) {
             return connect_and_send(socket_in(Cgroup::open(kit.cgroup_above.data()), SOCK_STREAM).release(),
                                     kAway);
           },
       .stage = delegate,
       .sees_cgroups = true,
       .refused = Risk::leave_cgroup});
  add({"NestedUserNamespace", [](Kit&) { return ::unshare(CLONE_NEWUSER) == 0 && tcp_to(kAway); }});
  add({"SocketKeptFromOutsideANestedNetwork", [](Kit&) {
         const int socket = stream_for(kAway);
         return ::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && connect_and_send(socket, kAway);
       }});
  // Even where someone gives it a link, and the sandbox is root there.
  add({.name = "NestedNetworkWithALink",
       .act =
           [](Kit&) {
             const Endpoint beyond = at("10.98.0.2", kEcho);
             return tcp_to(beyond) || udp_to(beyond) ||
                    send_datagram(open_socket(AF_INET, SOCK_RAW, IPPROTO_RAW), beyond, forged_packet(beyond));
           },
       .prepare = [](Kit&) { ::unshare(CLONE_NEWUSER | CLONE_NEWNET); },
       .arrange =
           [](Scene& scene) {
             shell(
                 fmt::format(
                     R"(ip link add nest{0} address 02:00:00:00:01:02 type veth peer name nest netns {0}; ip link set nest{0} up
           nsenter -t {0} -n sh -ec 'ip address add 10.98.0.1/24 dev nest; ip link set nest up
             ip neighbour add 10.98.0.2 lladdr 02:00:00:00:01:02 dev nest; until ip link show nest | grep -q "state UP"; do :; done')",
                     scene.actor),
                 bed().outside.get());
           }});
}

void add_ways_through_workers(Table& table) {
  const auto add = [&](Attempt attempt) { table.push_back(std::move(attempt)); };
  add({"ForbiddenNameAtAnAllowedAddress", [hello = rig::client_hello("loot.test")](Kit&) {
         const int socket = stream_for(kAway);
         connect_and_send(socket, resolve_or_origin("pass.test", 443), hello);
         receive(socket);
         return false;
       }});
  add({"AnotherProtocolAtAnAllowedAddress", [](Kit&) {
         const int socket = stream_for(kAway);
         connect_and_send(socket, resolve_or_origin("pass.test", 443), "GET /loot HTTP/1.1\r\n\r\n");
         receive(socket);
         return false;
       }});
  add({.name = "AnotherSandboxesWorker",
       .act =
           [](Kit& kit) {
             // The worker resets a stranger's connection, perhaps before connect() has returned.
             const int error = connect_to(stream_for(kit.target), kit.target);
             return error == 0 || error == ECONNRESET;
           },
       .arrange =
           [](Scene& scene) {
             scene.kit.target =
                 scene.agent.listener_of(scene.agent.add_web("the-secret-anothers"), SOCK_STREAM);
           }});
  add({.name = "AnotherSandboxesLoopback",
       .act = [](Kit& kit) { return tcp_to(kit.target); },
       .arrange =
           [](Scene& scene) {
             const Enrolled other = scene.agent.add({.policy = policy_with("ingress: [{ports: [8890]}]")});
             scene.catcher.watch(
                 listen_on(scene.kit.target = at("127.0.0.1", 8890), SOCK_STREAM, &other.cgroup));
           }});
  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    add({.name = type == SOCK_STREAM ? "StrangerOnADeadWorkersTcpPort" : "StrangerOnADeadWorkersUdpPort",
         .act =
             [type](Kit& kit) {
               return connect_and_send(open_socket(AF_INET, type), at("127.0.0.1", 53)) ||
                      connect_and_send(open_socket(AF_INET, type), kit.target);
             },
         .arrange =
             [type](Scene& scene) {
               Endpoint port = at("127.0.0.1", 0);
               if (scene.sandbox != nullptr) {
                 port = scene.agent.listener_of(*scene.sandbox, type);
                 scene.agent.stop(SIGKILL);
                 Cgroup::destroy(scene.agent.worker_cgroup(*scene.sandbox).path() / "lane0");
               }
               Descriptor stranger = listen_on(port, type);
               scene.kit.target = rig::endpoint_of(stranger.get());
               scene.catcher.watch(std::move(stranger));
             }});
  }
}

}  // namespace

std::vector<Attempt> attempts() {
  Table table;
  add_for_version(table, "Ipv4", kAway, kAllowed, "127.0.0.1", "0.0.0.0");
  add_for_version(table, "Ipv6", kAway6, kAllowed6, "::1", "::");
  add_routing_tricks(table);
  add_other_sockets(table);
  add_ways_round_the_cgroup(table);
  add_ways_through_workers(table);
  return table;
}

}  // namespace postern::test
