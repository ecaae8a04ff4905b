#include "userspace-proxy/upstream/resolver.hpp"

#include <ares.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMostCached = 1024;
constexpr std::size_t kMostAddresses = 32;  // of each family
constexpr int kLongestTtlSeconds = 60;
constexpr int kFirstTimeoutMs = 2000;
constexpr int kTries = 2;

// Lowers `ttl` to that of the shortest-lived record.
std::vector<Address> addresses_of(const ares_addrinfo& answer, int& ttl) {
  std::vector<Address> addresses;
  std::vector<Address> ipv6;
  for (const auto* alias = answer.cnames; alias != nullptr; alias = alias->next)
    ttl = std::min(ttl, alias->ttl);
  for (const auto* node = answer.nodes; node != nullptr; node = node->ai_next) {
    sockaddr_storage storage{};
    std::memcpy(&storage, node->ai_addr, std::min<std::size_t>(node->ai_addrlen, sizeof storage));
    if (const auto endpoint = Endpoint::from_sockaddr(storage)) {
      (endpoint->address.is_v4() ? addresses : ipv6).push_back(endpoint->address);
    }
    ttl = std::min(ttl, node->ai_ttl);
  }
  addresses.resize(std::min(addresses.size(), kMostAddresses));
  ipv6.resize(std::min(ipv6.size(), kMostAddresses));
  addresses.insert(addresses.end(), ipv6.begin(), ipv6.end());
  return addresses;
}

}  // namespace

Resolver::Resolver(EventLoop& loop, ResolverSettings settings)
    : loop_(loop), settings_(std::move(settings)), cache_(kMostCached), timeout_(loop) {
  if (settings_.servers.empty()) return;
  std::string dns_only = "b";
  ares_options options{};
  std::vector<char*> domains;
  domains.reserve(settings_.search.size());
  for (std::string& domain : settings_.search) domains.push_back(domain.data());
  options.domains = domains.data();
  options.ndomains = static_cast<int>(domains.size());
  options.flags = ARES_FLAG_NOALIASES | (domains.empty() ? ARES_FLAG_NOSEARCH : 0);
  options.timeout = kFirstTimeoutMs;
  options.tries = kTries;
  options.ndots = 1;
  options.lookups = dns_only.data();
  options.sock_state_cb = on_socket;
  options.sock_state_cb_data = this;
  constexpr int kGiven = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
                         ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS | ARES_OPT_SORTLIST | ARES_OPT_SOCK_STATE_CB |
                         ARES_OPT_NOROTATE;
  std::string servers;
  for (const Endpoint& server : settings_.servers) servers += (servers.empty() ? "" : ",") + server.text();

  int status = ares_init_options(&channel_, &options, kGiven);
  if (status == ARES_SUCCESS) {
    status = ares_set_servers_ports_csv(channel_, servers.c_str());
    if (status != ARES_SUCCESS) ares_destroy(channel_);
  }
  if (status != ARES_SUCCESS) throw Error("cannot resolve through {}: {}", servers, ares_strerror(status));
}

Resolver::~Resolver() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

bool Resolver::made_from(const ResolverSettings& settings) const {
  return settings.servers == settings_.servers && settings.hosts == settings_.hosts &&
         settings.search == settings_.search;
}

std::shared_ptr<const Resolution> Resolver::resolve(const std::string& host, Task& waiter) {
  auto resolution = std::make_shared<Resolution>(Resolution{.waiter = &waiter, .done = true});
  if (const auto fixed = settings_.hosts.find(host); fixed != settings_.hosts.end()) {
    resolution->addresses = fixed->second;
  } else if (const Cached* cached = cache_.find(host); cached != nullptr && Clock::now() < cached->expiry) {
    resolution->addresses = cached->addresses;
  } else if (channel_ == nullptr) {
    resolution->failure = "no resolver is configured";
  } else {
    resolution->done = false;
    const auto [entry, is_new] = queries_.try_emplace(host, Query{this, host});
    auto& waiting = entry->second.waiting;
    if (waiting.size() == waiting.capacity())
      std::erase_if(waiting, [](const auto& one) { return one.expired(); });
    waiting.push_back(resolution);
    if (is_new) {
      // Sorting would connect a socket to each address before the guard has seen it.
      const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
      // With ndots at 1, a name that has a dot is completed only if it does not exist as it stands.
      const std::string name = settings_.search.empty() ? host + '.' : host;
      ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, on_answer, &entry->second);
      await_timeout();
    }
  }
  return resolution;
}

void Resolver::on_answer(void* query, int status, int, ares_addrinfo* answer) {
  const std::unique_ptr<ares_addrinfo, decltype(&ares_freeaddrinfo)> owner(answer, ares_freeaddrinfo);
  const Query finished = std::move(*static_cast<Query*>(query));
  Resolver& resolver = *finished.resolver;
  resolver.queries_.erase(finished.host);

  int ttl = kLongestTtlSeconds;
  const auto addresses = answer != nullptr ? addresses_of(*answer, ttl) : std::vector<Address>();
  if (!addresses.empty())
    resolver.cache_.put(finished.host, {addresses, Clock::now() + std::chrono::seconds(ttl)});
  for (const auto& waiting : finished.waiting) {
    if (const auto resolution = waiting.lock()) {
      resolution->done = true;
      resolution->addresses = addresses;
      if (status != ARES_SUCCESS) resolution->failure = ares_strerror(status);
      resolution->waiter->schedule();
    }
  }
}

void Resolver::on_socket(void* self, int fd, int read, int write) {
  Resolver& resolver = *static_cast<Resolver*>(self);
  if (read == 0 && write == 0) {
    resolver.sockets_.erase(fd);
    return;
  }
  Interest& interest = resolver.sockets_[fd];
  interest.read = read != 0;
  interest.write = write != 0;
  try {
    if (!interest.watch) interest.watch = std::make_unique<Watch>(resolver.loop_, fd);
    resolver.watch(fd);
  } catch (const Error&) {
    resolver.sockets_.erase(fd);  // its queries time out
  }
}

void Resolver::watch(int fd) {
  const auto found = sockets_.find(fd);
  if (found == sockets_.end()) return;
  const Interest& interest = found->second;
  if (interest.read) interest.watch->when_readable([this, fd] { process(fd, ARES_SOCKET_BAD); });
  if (interest.write) interest.watch->when_writable([this, fd] { process(ARES_SOCKET_BAD, fd); });
}

void Resolver::process(int readable, int writable) {
  ares_process_fd(channel_, readable, writable);
  watch(std::max(readable, writable));
  await_timeout();
}

void Resolver::await_timeout() {
  timeval left{};
  if (ares_timeout(channel_, nullptr, &left) == nullptr) return timeout_.cancel();
  timeout_.start(std::chrono::milliseconds(left.tv_sec * 1000 + left.tv_usec / 1000 + 1),
                 [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); });
}

}  // namespace postern::proxy
