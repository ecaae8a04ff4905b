#include "agent/minter/lookup.hpp"

#include <ares.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "common/error.hpp"

namespace postern::minter {
namespace {

constexpr std::size_t kMaxAddresses = 32;  // of each family

struct Lookup {
  Resolution found;
  int unanswered = 2;
  std::vector<pollfd> sockets;
};

void note_socket(void* lookup, int fd, int read, int write) {
  std::vector<pollfd>& sockets = static_cast<Lookup*>(lookup)->sockets;
  std::erase_if(sockets, [&](const pollfd& socket) { return socket.fd == fd; });
  const auto events = static_cast<short>((read != 0 ? POLLIN : 0) | (write != 0 ? POLLOUT : 0));
  if (events != 0) sockets.push_back({fd, events});
}

void note_answer(void* argument, int status, int, ares_addrinfo* answer) {
  const std::unique_ptr<ares_addrinfo, decltype(&ares_freeaddrinfo)> owner(answer, ares_freeaddrinfo);
  Lookup& lookup = *static_cast<Lookup*>(argument);
  --lookup.unanswered;
  // A failure says more than that the name has no address.
  const bool is_absent = status == ARES_ENOTFOUND || status == ARES_ENODATA;
  if (status != ARES_SUCCESS && (!is_absent || lookup.found.failure.empty()))
    lookup.found.failure = ares_strerror(status);
  std::vector<Address> family;
  const ares_addrinfo_node* node = answer != nullptr ? answer->nodes : nullptr;
  for (; node != nullptr && family.size() < kMaxAddresses; node = node->ai_next) {
    sockaddr_storage storage{};
    std::memcpy(&storage, node->ai_addr, std::min<std::size_t>(node->ai_addrlen, sizeof storage));
    if (const auto endpoint = Endpoint::from_sockaddr(storage)) family.push_back(endpoint->address);
  }
  std::vector<Address>& all = lookup.found.addresses;
  all.insert(!family.empty() && family.front().is_v4() ? all.begin() : all.end(), family.begin(),
             family.end());
}

using AresChannel = std::unique_ptr<ares_channeldata, decltype(&ares_destroy)>;

AresChannel open_channel(const std::vector<Endpoint>& servers, Lookup& lookup) {
  std::string dns_only = "b";
  ares_options options{};
  options.flags = ARES_FLAG_NOALIASES | ARES_FLAG_NOSEARCH;
  options.timeout = 2000;
  options.tries = 2;
  options.ndots = 1;
  options.lookups = dns_only.data();
  options.sock_state_cb = note_socket;
  options.sock_state_cb_data = &lookup;
  constexpr int kGiven = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
                         ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS | ARES_OPT_SORTLIST | ARES_OPT_SOCK_STATE_CB |
                         ARES_OPT_NOROTATE;
  std::string list;
  for (const Endpoint& server : servers) list += (list.empty() ? "" : ",") + server.text();
  ares_channeldata* opened = nullptr;
  int status = ares_init_options(&opened, &options, kGiven);
  AresChannel channel(opened, ares_destroy);
  if (status == ARES_SUCCESS) status = ares_set_servers_ports_csv(opened, list.c_str());
  if (status != ARES_SUCCESS) throw Error("cannot resolve through {}: {}", list, ares_strerror(status));
  return channel;
}

}  // namespace

Resolution look_up(const std::string& host, const std::vector<Endpoint>& servers,
                   std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  if (servers.empty()) return {.failure = "no resolver is configured"};
  const Clock::time_point deadline = Clock::now() + timeout;
  Lookup lookup;
  const AresChannel channel = open_channel(servers, lookup);
  // Asked for both families at once, c-ares holds one answer back until the other has come.
  for (const int family : {AF_INET, AF_INET6}) {
    // Sorting would connect a socket to each address before the guard has seen it.
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = family};
    ares_getaddrinfo(channel.get(), (host + '.').c_str(), nullptr, &hints, note_answer, &lookup);
  }
  while (lookup.unanswered > 0 && Clock::now() < deadline) {
    // c-ares acts on its own timeouts whenever it is called.
    constexpr int kTickMs = 50;
    std::vector<pollfd> sockets = lookup.sockets;
    if (::poll(sockets.data(), sockets.size(), kTickMs) <= 0)
      ares_process_fd(channel.get(), ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    for (const pollfd& socket : sockets) {
      ares_process_fd(channel.get(), (socket.revents & ~POLLOUT) != 0 ? socket.fd : ARES_SOCKET_BAD,
                      (socket.revents & POLLOUT) != 0 ? socket.fd : ARES_SOCKET_BAD);
    }
  }
  Resolution found = lookup.found;
  if (lookup.unanswered > 0) found.failure = "the resolver did not answer in time";
  return found;
}

}  // namespace postern::minter
