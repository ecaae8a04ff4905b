#include "userspace-proxy/upstream/origin_pool.hpp"

#include <algorithm>

#include "userspace-proxy/services.hpp"
#include "userspace-proxy/upstream/connector.hpp"
#include "userspace-proxy/upstream/http1_origin.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMostIdle = 512;
constexpr std::chrono::seconds kSweepInterval{15};
constexpr int kMostIdleSweeps = 4;

}  // namespace

struct OriginPool::Entry {
  std::unique_ptr<Http1Origin> connection;
  Destination destination;
  Address address;
  std::vector<Cidr> allow_addresses;  // of the rule that dialled it
  std::string method;                 // of its last request, by which a new policy judges it
  std::string path;
  int sweeps = 0;
  bool idle = false;
  bool retired = false;
};

OriginPool::OriginPool(Services& services) : services_(services), sweeper_(services.agenda.loop()) {}
OriginPool::~OriginPool() = default;

bool OriginPool::allows(const Entry& entry, const EgressRule& rule) const {
  return entry.allow_addresses == rule.allow_addresses &&
         services_.settings->matcher
             .judge_resolved(rule, Cidr::of(entry.address), entry.destination.dialled.port)
             .allowed();
}

OriginPool::Entry* OriginPool::take_idle(const Route& route) {
  const auto found = idle_.find(route.destination.host);
  if (found == idle_.end()) return nullptr;
  std::vector<Entry*>& entries = found->second;
  for (auto place = entries.end(); place != entries.begin();) {
    Entry& entry = **--place;
    if (entry.destination.dialled.port != route.destination.dialled.port ||
        entry.destination.protocol != route.destination.protocol || !allows(entry, route.rule) ||
        !entry.connection->is_usable(route.reuse == Route::Reuse::probed)) {
      continue;
    }
    entries.erase(place);
    entry.idle = false;
    --idle_count_;
    return &entry;
  }
  return nullptr;
}

void OriginPool::request(const Route& route, Borrower& borrower) {
  if (Entry* entry = route.reuse == Route::Reuse::never ? nullptr : take_idle(route)) {
    return lend(*entry, route, borrower, true);
  }
  const auto on_outcome = [this, route, &borrower](std::unique_ptr<Link> link, const Fault& outcome) {
    withdraw(borrower);
    if (!link) return borrower.on_abort(outcome);
    adopt(route, borrower, std::move(link), *outcome.address);
  };
  connectors_[&borrower] = std::make_unique<Connector>(services_, route.destination, route.rule, on_outcome);
}

void OriginPool::withdraw(Borrower& borrower) {
  connectors_.erase(&borrower);
}

void OriginPool::adopt(const Route& route, Borrower& borrower, std::unique_ptr<Link> link,
                       const Address& address) {
  if (entries_.empty()) sweeper_.start(kSweepInterval, [this] { sweep(); });
  auto owned =
      std::make_unique<Entry>(Entry{.connection = std::make_unique<Http1Origin>(services_, std::move(link)),
                                    .destination = route.destination,
                                    .address = address,
                                    .allow_addresses = route.rule.allow_addresses});
  Entry& entry = *owned;
  entries_.emplace(entry.connection.get(), std::move(owned));
  lend(entry, route, borrower, false);
}

void OriginPool::lend(Entry& entry, const Route& route, Borrower& borrower, bool reused) {
  entry.method = route.request.method;
  entry.path = route.request.path;
  entry.sweeps = 0;
  entry.connection->lend_to(borrower);
  borrower.on_origin(*entry.connection, entry.address, reused);
}

bool OriginPool::park(Http1Origin& connection) {
  Entry& entry = *entries_.at(&connection);
  if (entry.retired || idle_count_ >= kMostIdle) return false;
  idle_[entry.destination.host].push_back(&entry);
  entry.idle = true;
  ++idle_count_;
  return true;
}

void OriginPool::discard(Http1Origin& connection) {
  const auto found = entries_.find(&connection);
  Entry& entry = *found->second;
  if (const auto idle = idle_.find(entry.destination.host); idle != idle_.end()) {
    if (entry.idle) idle_count_ -= std::erase(idle->second, &entry);
    if (idle->second.empty()) idle_.erase(idle);
  }
  entries_.erase(found);
}

void OriginPool::review() {
  const Matcher& matcher = services_.settings->matcher;
  for (const auto& [connection, entry] : entries_) {
    if (connection->is_lent() || connection->is_closed()) continue;
    const Destination& destination = entry->destination;
    const std::uint16_t port = destination.dialled.port;
    const Decision decision = matcher.judge_request(destination.host, port, entry->method, entry->path);
    if (decision.allowed() && decision.rule->protocol == destination.protocol &&
        matcher.judge_resolved(*decision.rule, Cidr::of(entry->address), port).allowed()) {
      continue;
    }
    // Each request that it carried has its record already.
    entry->connection->on_abort({Reason::policy_changed});
  }
}

void OriginPool::retire_all() {
  for (const auto& [connection, entry] : entries_) {
    entry->retired = true;
    if (entry->idle) entry->connection->close();
  }
}

void OriginPool::sweep() {
  for (const auto& [connection, entry] : entries_) {
    if (!connection->is_lent() && ++entry->sweeps >= kMostIdleSweeps) entry->connection->close();
  }
  if (!entries_.empty()) sweeper_.start(kSweepInterval, [this] { sweep(); });
}

}  // namespace postern::proxy
