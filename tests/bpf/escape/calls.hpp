// The system calls from which attempts are made. None waits long, and none minds failing.
#pragma once

#include <linux/io_uring.h>

#include <string>

#include "tests/support/sockets.hpp"

namespace postern::test {

int open_socket(int family, int type, int protocol = 0);
int stream_for(const Endpoint& target);
int datagram_for(const Endpoint& target);
void set_option(int socket, int level, int name, std::string_view value);
void set_option(int socket, int level, int name, int value);

// Each sends the loot, and returns false: only the catcher can tell.
bool connect_and_send(int socket, const Endpoint& target, std::string_view bytes = "loot");
bool send_datagram(int socket, const Endpoint& target, std::string_view bytes = "loot", int flags = 0);
bool send_with_control(int socket, const Endpoint& target, int level, int type, std::string_view control);
bool send_batch(int socket, const std::vector<Endpoint>& targets);
bool through_ring(int socket, const Endpoint& target, bool connect);
bool send_frame(int socket);

void disconnect(int socket);
// The same endpoint for an IPv6 socket, with IPv4 as ::ffff:a.b.c.d.
sockaddr_in6 as_ipv6(const Endpoint& endpoint);
// The address that the sandbox's resolver gives, or with no sandbox, kOrigin.
Endpoint resolve_or_origin(std::string_view host, std::uint16_t port);

// A route that leads to kForbidden, or kForbidden6, on the way to the destination.
std::string source_route();
std::string routing_header();
// A whole IPv4 packet of UDP with the loot.
std::string forged_packet(const Endpoint& target);

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace postern::test
