#include "userspace-proxy/upstream/origin_pool.hpp"

#include <algorithm>
#include <list>

#include "userspace-proxy/http/routing.hpp"
#include "userspace-proxy/upstream/connector.hpp"
#include "userspace-proxy/upstream/http1_origin.hpp"
#include "userspace-proxy/upstream/http2_origin.hpp"
#include "userspace-proxy/upstream/network.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxParked = 512;
constexpr std::chrono::seconds kSweepInterval{15};
constexpr int kMaxIdleSweeps = 4;

// In the clear nothing is negotiated, so HTTP/2 is spoken only where the request shows that it is understood.
Versions versions_for(const Route& route, bool secure) {
  if (!route.request.upgrade.empty()) return Versions::http1;
  if (secure) return Versions::both;
  const bool known =
      route.request.by_http2 && (route.destination.protocol == Protocol::http || is_grpc(route.request));
  return known ? Versions::http2 : Versions::http1;
}

}  // namespace

// The connections that can stand in for each other, and the requests that wait for one.
struct OriginPool::Group {
  Target target;
  bool secure = false;
  Versions versions = Versions::both;
  std::vector<Cidr> allow_addresses;

  std::vector<Entry*> parked;  // of HTTP/1, the latest last
  std::vector<Entry*> shared;  // of HTTP/2
  std::list<Waiter*> queue;    // those that do not dial themselves
  std::size_t connections = 0;
  std::size_t dials = 0;
  bool chose_http1 = false;  // at the last handshake
  bool requires_http1 = false;
  bool marked = false;

  bool may_share() const { return versions != Versions::http1 && !chose_http1 && !requires_http1; }
};

struct OriginPool::Entry {
  std::unique_ptr<OriginConnection> connection;
  Group& group;
  std::optional<Address> address;
  Destination destination;                 // of the request that dialled it, by which a new policy judges it
  const EgressRule* allowed_by = nullptr;  // of the settings in force: the last that allowed its address
  int sweeps = 0;
  bool parked = false;
};

struct OriginPool::Waiter {
  Route route;
  Borrower& borrower;
  Group& group;
  std::list<Waiter*>::iterator place;  // until it has a connector
  std::unique_ptr<Connector> connector;
};

OriginPool::OriginPool(Network& network)
    : Task(network.agenda), network_(network), sweeper_(network.agenda.loop()) {}
OriginPool::~OriginPool() = default;

bool OriginPool::allows(const Entry& entry, const EgressRule& rule) const {
  if (!entry.address) return learnt_reason(rule.name) == Reason::none;
  return network_.settings->matcher.judge_resolved(rule, Cidr::of(*entry.address), entry.group.target.port)
      .allowed();
}

OriginPool::Group& OriginPool::group_for(const Route& route) {
  const std::optional<Upstream>& upstream = route.rule.upstream;
  const std::string& host = upstream ? upstream->host : route.destination.host;
  const std::uint16_t port = origin_port(route.rule, route.destination);
  const bool secure = (upstream ? upstream->protocol : route.destination.protocol) == Protocol::tls;
  const Versions versions = versions_for(route, secure);
  auto& groups = groups_[host];
  for (const auto& group : groups) {
    if (group->target.port == port && group->secure == secure && group->versions == versions &&
        group->allow_addresses == route.rule.allow_addresses) {
      return *group;
    }
  }
  return *groups.emplace_back(std::make_unique<Group>(
      Group{{.host = host, .port = port}, secure, versions, route.rule.allow_addresses}));
}

void OriginPool::mark(Group& group) {
  if (!std::exchange(group.marked, true)) marked_.push_back(&group);
  schedule();
}

OriginPool::Entry* OriginPool::take(Group& group, const Route& route) {
  const auto serves = [&](Entry& entry) {
    // One that is in use has just been seen to work.
    if (route.reuse == Route::Reuse::never && entry.connection->is_idle()) return false;
    if (entry.allowed_by != &route.rule && !allows(entry, route.rule)) return false;
    entry.allowed_by = &route.rule;
    if (!entry.connection->has_room(route.reuse == Route::Reuse::probed)) return false;
    entry.sweeps = 0;
    return true;
  };
  for (Entry* entry : group.shared) {
    if (serves(*entry)) return entry;
  }
  for (auto place = group.parked.end(); place != group.parked.begin();) {
    Entry& entry = **--place;
    if (!serves(entry)) continue;
    group.parked.erase(place);
    entry.parked = false;
    --parked_;
    return &entry;
  }
  return nullptr;
}

void OriginPool::request(const Route& route, Borrower& borrower) {
  Group& group = group_for(route);
  if (const Entry* entry = take(group, route))
    return borrower.on_origin(entry->connection->lend_to(borrower), entry->address, true);
  Waiter& waiter = *(waiters_[&borrower] = std::make_unique<Waiter>(Waiter{route, borrower, group}));
  waiter.place = group.queue.insert(group.queue.end(), &waiter);
  mark(group);
}

void OriginPool::withdraw(Borrower& borrower) {
  const auto found = waiters_.find(&borrower);
  if (found == waiters_.end()) return;
  const Waiter& waiter = *found->second;
  if (waiter.connector) {
    --waiter.group.dials;
  } else {
    waiter.group.queue.erase(waiter.place);
  }
  mark(waiter.group);
  waiters_.erase(found);
}

void OriginPool::run() {
  while (!marked_.empty()) {
    Group& group = *marked_.back();
    marked_.pop_back();
    dispatch(group);
    group.marked = false;
    if (group.connections > 0 || group.dials > 0 || !group.queue.empty()) continue;
    const auto found = groups_.find(group.target.host);
    std::erase_if(found->second, [&](const auto& one) { return one.get() == &group; });
    if (found->second.empty()) groups_.erase(found);
  }
}

// While the origin may turn out to take many requests on one connection, only one is made at a time.
void OriginPool::dispatch(Group& group) {
  const auto is_settling = [](const Entry* entry) { return entry->connection->is_settling(); };
  while (!group.queue.empty()) {
    Waiter& waiter = *group.queue.front();
    Borrower& borrower = waiter.borrower;
    if (const Entry* entry = take(group, waiter.route)) {
      withdraw(borrower);
      borrower.on_origin(entry->connection->lend_to(borrower), entry->address, true);
      continue;
    }
    if (group.may_share() && (group.dials > 0 || std::ranges::any_of(group.shared, is_settling))) return;
    waiter.connector = std::make_unique<Connector>(
        network_, group.target, waiter.route.rule, group.secure,
        group.requires_http1 ? Versions::http1 : group.versions,
        [this, &borrower](Connected outcome) { on_dialled(borrower, std::move(outcome)); });
    group.queue.pop_front();
    ++group.dials;
  }
}

void OriginPool::on_dialled(Borrower& borrower, Connected outcome) {
  const Waiter& waiter = *waiters_.at(&borrower);
  Group& group = waiter.group;
  const Destination& destination = waiter.route.destination;
  withdraw(borrower);
  if (!outcome.link) {
    borrower.on_abort(outcome.fault);
    // Those that waited for this dial share its failure. A refusal names its rule, so each gets its own.
    const Reason reason = outcome.fault.reason;
    const bool is_shared = verdict_of(reason) == Verdict::allow || reason == Reason::unchecked_address;
    while (is_shared && group.may_share() && !group.queue.empty()) {
      Borrower& next = group.queue.front()->borrower;
      withdraw(next);
      next.on_abort(outcome.fault);
    }
    return;
  }

  if (entries_.empty()) sweeper_.start(kSweepInterval, [this] { sweep(); });
  auto owned = std::make_unique<Entry>(Entry{nullptr, group, outcome.fault.address, destination});
  Entry& entry = *owned;
  if (outcome.speaks_http2) {
    entry.connection = std::make_unique<Http2Origin>(network_, std::move(outcome.link));
    group.shared.push_back(&entry);
  } else {
    entry.connection = std::make_unique<Http1Origin>(network_, std::move(outcome.link));
  }
  group.chose_http1 = !outcome.speaks_http2;
  ++group.connections;
  entries_.emplace(entry.connection.get(), std::move(owned));
  borrower.on_origin(entry.connection->lend_to(borrower), entry.address, false);
}

bool OriginPool::park(OriginConnection& connection) {
  if (parked_ >= kMaxParked) return false;
  Entry& entry = *entries_.at(&connection);
  entry.group.parked.push_back(&entry);
  entry.parked = true;
  ++parked_;
  return true;
}

void OriginPool::wake(OriginConnection& connection) {
  mark(entries_.at(&connection)->group);
}

void OriginPool::fall_back_to_http1(OriginConnection& connection) {
  Group& group = entries_.at(&connection)->group;
  group.requires_http1 = true;
  for (const Entry* entry : group.shared) entry->connection->retire();
}

void OriginPool::discard(OriginConnection& connection) {
  const auto found = entries_.find(&connection);
  Entry& entry = *found->second;
  if (entry.parked) parked_ -= std::erase(entry.group.parked, &entry);
  std::erase(entry.group.shared, &entry);
  --entry.group.connections;
  mark(entry.group);
  entries_.erase(found);
}

void OriginPool::review() {
  const Matcher& matcher = network_.settings->matcher;
  for (const auto& [connection, owned] : entries_) {
    owned->allowed_by = nullptr;
    if (!connection->is_idle()) continue;
    const Entry& entry = *owned;
    const ConnectionDecision decision =
        matcher.judge_connection(entry.destination.host, entry.destination.dialled.port);
    const auto could_use = [&](const EgressRule& rule) {
      return rule.allow_addresses == entry.group.allow_addresses && allows(entry, rule);
    };
    if (decision.allowed() && decision.protocol == entry.destination.protocol &&
        std::ranges::any_of(matcher.policy().egress, could_use)) {
      continue;
    }
    // Each request that it carried has its record already.
    entry.connection->cut();
  }
}

void OriginPool::retire_all() {
  for (const auto& [connection, entry] : entries_) entry->connection->retire();
}

void OriginPool::sweep() {
  for (const auto& [connection, entry] : entries_) {
    entry->sweeps = connection->is_idle() ? entry->sweeps + 1 : 0;
    if (entry->sweeps < kMaxIdleSweeps) continue;
    // One that is still there after the last sweep is stuck on output that the origin does not take.
    entry->sweeps == kMaxIdleSweeps ? entry->connection->retire() : entry->connection->cut();
  }
  if (!entries_.empty()) sweeper_.start(kSweepInterval, [this] { sweep(); });
}

}  // namespace postern::proxy
