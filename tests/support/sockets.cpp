#include "tests/support/sockets.hpp"

#include <poll.h>

#include <array>

#include "common/host/process.hpp"

namespace postern::test {
namespace {

constexpr int kTimeoutMs = 60'000;

int call_with(const Endpoint& endpoint, const std::function<long(const sockaddr*, socklen_t)>& call) {
  sockaddr_storage address{};
  const socklen_t size = endpoint.to_sockaddr(address);
  return call(reinterpret_cast<const sockaddr*>(&address), size) < 0 ? errno : 0;
}

}  // namespace

int family_of(const Endpoint& endpoint) {
  return endpoint.address.is_v4() ? AF_INET : AF_INET6;
}

Descriptor socket_in(const Cgroup& cgroup, int type, int family) {
  return Descriptor(check(run_in_cgroup(cgroup, [&] { return ::socket(family, type | SOCK_CLOEXEC, 0); }),
                          "make a socket"));
}

Descriptor listen_on(const Endpoint& endpoint, int type, const Cgroup* cgroup) {
  const int family = family_of(endpoint);
  Descriptor socket = cgroup != nullptr ? socket_in(*cgroup, type, family)
                                        : Descriptor(::socket(family, type | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (type == SOCK_STREAM) ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  check(bind_to(socket.get(), endpoint) == 0 ? 0 : -1, "bind {}", endpoint.text());
  if (type == SOCK_STREAM) check(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

int bind_to(int socket, const Endpoint& endpoint) {
  return call_with(endpoint,
                   [&](const sockaddr* address, socklen_t size) { return ::bind(socket, address, size); });
}

int connect_to(int socket, const Endpoint& endpoint) {
  return call_with(endpoint,
                   [&](const sockaddr* address, socklen_t size) { return ::connect(socket, address, size); });
}

int send_to(int socket, const Endpoint& endpoint, std::string_view bytes, int flags) {
  return call_with(endpoint, [&](const sockaddr* address, socklen_t size) {
    return ::sendto(socket, bytes.data(), bytes.size(), flags, address, size);
  });
}

int try_connect(const Cgroup& cgroup, const Endpoint& endpoint) {
  return connect_to(socket_in(cgroup, SOCK_STREAM, family_of(endpoint)).get(), endpoint);
}

bool is_readable(int socket, int milliseconds) {
  pollfd watched{socket, POLLIN};
  return ::poll(&watched, 1, milliseconds) == 1;
}

std::string receive(int socket, Endpoint* sender) {
  if (!is_readable(socket, kTimeoutMs)) throw Error("nothing came");
  std::array<char, 4096> buffer{};
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  const ssize_t count =
      ::recvfrom(socket, buffer.data(), buffer.size(), 0, reinterpret_cast<sockaddr*>(&address), &size);
  if (sender != nullptr) *sender = Endpoint::from_sockaddr(address).value_or(Endpoint{});
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

bool echoes(int socket) {
  return ::send(socket, "ping", 4, MSG_NOSIGNAL) == 4 && receive(socket) == "ping";
}

rig::DnsReply look_up(const Cgroup& cgroup, std::string_view name) {
  const Descriptor socket = socket_in(cgroup, SOCK_DGRAM);
  check(send_to(socket.get(), at(kForbidden, 53), rig::dns_query(name)) == 0 ? 0 : -1, "ask for {}", name);
  return rig::read_dns_reply(receive(socket.get()));
}

rig::Wire dial(const Cgroup& cgroup, const std::string& host, std::uint16_t port) {
  const std::optional<Address> address = look_up(cgroup, host).address;
  if (!address) throw Error("{} does not resolve", host);
  rig::Wire wire(socket_in(cgroup, SOCK_STREAM));
  wire.connect({*address, port});
  return wire;
}

rig::Wire dial_tls(const Cgroup& cgroup, const std::string& host, const std::string& authority) {
  rig::Wire wire = dial(cgroup, host, 443);
  wire.connect_tls(host, authority);
  return wire;
}

rig::HttpMessage get(rig::Wire& wire, const std::string& host, const std::string& path) {
  wire.send(fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\n\r\n", path, host));
  return wire.read_message();
}

}  // namespace postern::test
