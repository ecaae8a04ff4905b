// Sockets that belong to a sandbox. The programs follow the cgroup in which a socket was made, so a test can
// hold one itself.
#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>

#include "tests/support/testbed.hpp"
#include "tests/userspace-proxy/rig/dns.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::test {

int family_of(const Endpoint& endpoint);
Descriptor socket_in(const Cgroup& cgroup, int type, int family = AF_INET);
// Bound, and listening if it is a stream. With no cgroup, it is the test's own.
Descriptor listen_on(const Endpoint& endpoint, int type = SOCK_STREAM, const Cgroup* cgroup = nullptr);

// These return 0 or the errno.
int bind_to(int socket, const Endpoint& endpoint);
int connect_to(int socket, const Endpoint& endpoint);
int send_to(int socket, const Endpoint& endpoint, std::string_view bytes, int flags = 0);
int try_connect(const Cgroup& cgroup, const Endpoint& endpoint);

bool is_readable(int socket, int milliseconds = 0);
// Waits for one read.
std::string receive(int socket, Endpoint* sender = nullptr);
// Does the far end of an open connection send back what it is sent?
bool echoes(int socket);

// As a client in the cgroup would: it asks a resolver that does not exist, dials, and verifies.
rig::DnsReply look_up(const Cgroup& cgroup, std::string_view name);
rig::Wire dial(const Cgroup& cgroup, const std::string& host, std::uint16_t port);
rig::Wire dial_tls(const Cgroup& cgroup, const std::string& host, const std::string& authority);
rig::HttpMessage get(rig::Wire& wire, const std::string& host, const std::string& path = "/");

}  // namespace postern::test
