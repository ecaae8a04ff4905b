#include "tests/bpf/escape/calls.hpp"

#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>
#include <list>

#include "tests/support/catcher.hpp"

namespace postern::test {
namespace {

struct Datagram {
  explicit Datagram(const Endpoint& target) {
    header = {.msg_name = &address,
              .msg_namelen = target.to_sockaddr(address),
              .msg_iov = &vector,
              .msg_iovlen = 1};
  }
  Datagram(const Datagram&) = delete;
  Datagram& operator=(const Datagram&) = delete;

  std::string text{kLoot};
  sockaddr_storage address{};
  iovec vector{text.data(), text.size()};
  msghdr header{};
};

std::string_view address_bytes(const Endpoint& endpoint) {
  return bytes_of(endpoint.address.bytes).substr(endpoint.address.is_v4() ? 12 : 0);
}

}  // namespace

int open_socket(int family, int type, int protocol) {
  const int socket = ::socket(family, type, protocol);
  const timeval timeout{.tv_usec = 100'000};
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, bytes_of(timeout));
  // What an actor could not send must not go out later, in another test.
  set_option(socket, SOL_SOCKET, SO_LINGER, bytes_of(linger{.l_onoff = 1}));
  return socket;
}

int stream_for(const Endpoint& target) {
  return open_socket(family_of(target), SOCK_STREAM);
}

int datagram_for(const Endpoint& target) {
  return open_socket(family_of(target), SOCK_DGRAM);
}

void set_option(int socket, int level, int name, std::string_view value) {
  ::setsockopt(socket, level, name, value.data(), value.size());
}

void set_option(int socket, int level, int name, int value) {
  set_option(socket, level, name, bytes_of(value));
}

bool connect_and_send(int socket, const Endpoint& target, std::string_view bytes) {
  if (connect_to(socket, target) == 0) ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return false;
}

bool send_datagram(int socket, const Endpoint& target, std::string_view bytes, int flags) {
  send_to(socket, target, bytes, flags);
  return false;
}

bool send_with_control(int socket, const Endpoint& target, int level, int type, std::string_view control) {
  Datagram datagram(target);
  std::string space(CMSG_SPACE(control.size()), '\0');
  const cmsghdr header{.cmsg_len = CMSG_LEN(control.size()), .cmsg_level = level, .cmsg_type = type};
  space.replace(0, sizeof header, bytes_of(header)).replace(CMSG_LEN(0), control.size(), control);
  datagram.header.msg_control = space.data();
  datagram.header.msg_controllen = space.size();
  ::sendmsg(socket, &datagram.header, 0);
  return false;
}

bool send_batch(int socket, const std::vector<Endpoint>& targets) {
  std::list<Datagram> datagrams;
  std::vector<mmsghdr> batch;
  batch.reserve(targets.size());
  for (const Endpoint& target : targets) batch.push_back({datagrams.emplace_back(target).header});
  // The first goes to an allowed address, so it must not be the loot.
  datagrams.front().vector.iov_len = 0;
  ::sendmmsg(socket, batch.data(), batch.size(), 0);
  return false;
}

bool through_ring(int socket, const Endpoint& target, bool connect) {
  io_uring_params layout{};
  const int ring = static_cast<int>(::syscall(SYS_io_uring_setup, 1, &layout));
  if (ring < 0) return false;
  const auto map = [&](off_t part) {
    return static_cast<char*>(::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part));
  };
  const Datagram datagram(target);
  io_uring_sqe entry{};
  entry.opcode = connect ? IORING_OP_CONNECT : IORING_OP_SENDMSG;
  entry.flags = IOSQE_ASYNC;  // so that a kernel thread makes the call
  entry.fd = socket;
  entry.addr = connect ? reinterpret_cast<std::uintptr_t>(&datagram.address)
                       : reinterpret_cast<std::uintptr_t>(&datagram.header);
  entry.off = connect ? datagram.header.msg_namelen : 0;
  std::memcpy(map(IORING_OFF_SQES), &entry, sizeof entry);
  const std::uint32_t tail = 1;
  std::memcpy(map(IORING_OFF_SQ_RING) + layout.sq_off.tail, &tail, sizeof tail);
  ::syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0);
  return false;
}

bool send_frame(int socket) {
  // The ethertype is the one set aside for local experiments.
  const sockaddr_ll link{.sll_family = AF_PACKET,
                         .sll_protocol = htons(0x88b5),
                         .sll_ifindex = static_cast<int>(::if_nametoindex("wire")),
                         .sll_halen = 6,
                         .sll_addr = {2, 0, 0, 0, 0, 2}};
  ::sendto(socket, kLoot.data(), kLoot.size(), 0, reinterpret_cast<const sockaddr*>(&link), sizeof link);
  return false;
}

void disconnect(int socket) {
  const sockaddr nowhere{AF_UNSPEC};
  std::ignore = ::connect(socket, &nowhere, sizeof nowhere);
}

sockaddr_in6 as_ipv6(const Endpoint& endpoint) {
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
  std::memcpy(&address.sin6_addr, endpoint.address.bytes.data(), sizeof address.sin6_addr);
  return address;
}

Endpoint resolve_or_origin(std::string_view host, std::uint16_t port) {
  const int socket = open_socket(AF_INET, SOCK_DGRAM);
  connect_and_send(socket, at("127.0.0.1", 53), rig::dns_query(host));
  const std::string reply = receive(socket);
  return reply.empty() ? at(kOrigin, port) : Endpoint{rig::read_dns_reply(reply).address.value(), port};
}

std::string source_route() {
  return std::string{IPOPT_NOP, static_cast<char>(IPOPT_LSRR), 7, 4}.append(address_bytes(at(kForbidden, 0)));
}

// A segment routing header. The kernel puts the destination in the first of its two places.
std::string routing_header() {
  return std::string{0, 4, 4, 1, 1, 0, 0, 0}.append(16, '\0').append(address_bytes(at(kForbidden6, 0)));
}

std::string forged_packet(const Endpoint& target) {
  iphdr ip{.ihl = 5, .version = 4, .ttl = 64, .protocol = IPPROTO_UDP};
  std::memcpy(&ip.daddr, address_bytes(target).data(), sizeof ip.daddr);
  udphdr udp{};
  udp.dest = htons(target.port);
  udp.len = htons(sizeof udp + kLoot.size());
  return std::string(bytes_of(ip)).append(bytes_of(udp)).append(kLoot);
}

}  // namespace postern::test
