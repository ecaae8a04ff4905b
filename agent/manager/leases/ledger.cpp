// What a ledger is asked. What it does by itself, as time passes, is in ledger_upkeep.cpp.
#include "agent/manager/leases/ledger.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/error.hpp"

namespace postern {
namespace {

// For a change that was cancelled while it waited, and may be asked for again.
constexpr Instant kKeptUnclaimed = 120'000;
constexpr Instant kRevocationOverdue = 10'000;

}  // namespace

Ledger::Ledger(EventLoop& loop, CoreLink& core, fs::path home, AuditLog& audit, bool proxy_resolves,
               Condition& changed)
    : office_{loop, core, audit, [this] { advance_soon(); }},
      journal_(std::move(home)),
      timer_(loop),
      changed_(changed) {
  for (LeaseJournal::Orphan& orphan : journal_.adopt(unreadable_)) {
    if (auto& proxy = orphan.record.order.source.network.proxy) proxy->resolves |= proxy_resolves;
    inherit(std::move(orphan));
  }
  for (const std::string& problem : unreadable_) spdlog::warn("{}", problem);
  if (!leases_.empty()) advance_soon();
}

void Ledger::inherit(LeaseJournal::Orphan orphan) {
  orphan.record.failures = 0;
  std::shared_ptr<Lease> lease = leases_.emplace_back(
      std::make_shared<Lease>(office_, std::move(orphan.entry), std::move(orphan.record), true));
  const LeaseRecord& record = lease->record();
  if (record.retired) return;
  Slot& slot = accounts_[record.subject.id].slots[record.order.identity];
  slot.subject = record.subject;
  slot.order = record.order;
  slot.demanded = true;
  // Of two that are usable, the later was minted to succeed the other.
  if (lease->usable(instant_now()) && (!slot.current || record.minted < slot.current->record().minted))
    slot.current.swap(lease);
  if (lease && slot.next) slot.next->retire();
  if (lease) slot.next = std::move(lease);
}

// A slot whose mint failed stays, so that asking again does not get round its backoff. While it is only
// prepared, `demanded` says that the failure has been told.
bool Ledger::prepare(const Subject& subject, const std::vector<Order>& orders) {
  if (orders.empty()) return true;
  auto& slots = accounts_[subject.id].slots;
  advance_soon();
  const Instant now = instant_now();
  std::string failure;
  bool waits = false;
  for (const Order& order : orders) {
    if (const auto found = slots.find(order.identity); found != slots.end() && found->second.held) continue;
    std::string cause = order.refusal;
    if (cause.empty() && !order.on_first_use) {
      Slot& slot = slots[order.identity];
      // A new root key may be what was missing.
      if (slot.order.source.keys != order.source.keys) slot.not_before = 0;
      if (!slot.failure.empty() && slot.demanded && now >= slot.not_before) slot.failure.clear();
      slot.subject = subject;
      slot.order = order;
      slot.kept_until = std::max(now, slot.not_before) + kKeptUnclaimed;
      if (!slot.current) cause = slot.failure;
      waits = waits || !slot.current;
    }
    if (failure.empty() && !cause.empty())
      failure = fmt::format("cannot mint the credential \"{}\": {}", order.credential, cause);
  }
  if (failure.empty()) return !waits;
  for (const Order& order : orders) {
    const auto found = slots.find(order.identity);
    if (found == slots.end() || found->second.held) continue;
    give_up(found->second);
    if (found->second.failure.empty())
      slots.erase(found);
    else
      found->second.demanded = true;
  }
  throw Error("{}", failure);
}

bool Ledger::is_preparing(std::uint64_t sandbox, const std::vector<Order>& orders) const {
  const auto account = accounts_.find(sandbox);
  if (account == accounts_.end()) return false;
  bool waits = false;
  for (const Order& order : orders) {
    const auto found = account->second.slots.find(order.identity);
    if (order.on_first_use || found == account->second.slots.end() || found->second.held ||
        found->second.current)
      continue;
    if (!found->second.failure.empty()) return false;
    waits = true;
  }
  return waits;
}

void Ledger::hold(const Subject& subject, const std::vector<Order>& orders, std::function<void()> changed) {
  if (orders.empty() && !accounts_.contains(subject.id)) return;
  Account& account = accounts_[subject.id];
  account.changed = std::move(changed);
  advance_soon();
  for (auto next = account.slots.begin(); next != account.slots.end();) {
    const auto entry = next++;
    if (!entry->second.held || std::ranges::count(orders, entry->first, &Order::identity) > 0) continue;
    give_up(entry->second);
    account.slots.erase(entry);
  }
  for (const Order& order : orders) {
    Slot& slot = account.slots[order.identity];
    if (slot.order.source.keys != order.source.keys) slot.not_before = 0;
    slot.subject = subject;
    slot.order = order;
    if (!order.refusal.empty()) give_up(slot);
    if (std::exchange(slot.held, true)) continue;
    if (slot.failures > 0) slot.demanded = false;
    // The caller is about to tell the worker.
    if (slot.current) slot.told_expiry = slot.current->record().expiry;
    slot.on_demand = is_on_demand(slot, instant_now());
  }
  // Leases that await revocation take a rotated root key too.
  for (const auto& lease : leases_) {
    if (lease->record().subject.id != subject.id) continue;
    const auto order = std::ranges::find(orders, lease->record().order.identity, &Order::identity);
    if (order != orders.end() && order->refusal.empty()) lease->follow(subject, *order);
  }
}

void Ledger::release(std::uint64_t sandbox) {
  auto account = accounts_.extract(sandbox);
  if (!account) return;
  advance_soon();
  for (auto& [identity, slot] : account.mapped().slots) give_up(slot);
}

void Ledger::release_all() {
  while (!accounts_.empty()) release(accounts_.begin()->first);
}

void Ledger::demand(std::uint64_t sandbox, std::string_view credential) {
  const auto account = accounts_.find(sandbox);
  if (account == accounts_.end()) return;
  for (auto& [identity, slot] : account->second.slots) {
    if (slot.on_demand && slot.order.credential == credential && !std::exchange(slot.demanded, true))
      advance_soon();
  }
}

std::vector<const Ledger::Slot*> Ledger::held_by(std::uint64_t sandbox) const {
  std::vector<const Slot*> held;
  const auto account = accounts_.find(sandbox);
  if (account == accounts_.end()) return held;
  for (const auto& [identity, slot] : account->second.slots) {
    if (slot.held) held.push_back(&slot);
  }
  return held;
}

void Ledger::add_values(std::uint64_t sandbox, Configuration& configuration) const {
  for (const Slot* slot : held_by(sandbox)) {
    if (slot->on_demand) configuration.credentials[slot->order.credential].on_demand = true;
    if (!slot->current) continue;
    const LeaseRecord& record = slot->current->record();
    configuration.credentials[slot->order.credential] = {
        record.grant.value, std::chrono::system_clock::time_point(std::chrono::milliseconds(record.expiry))};
  }
}

std::map<std::string, std::string> Ledger::leases_of(std::uint64_t sandbox) const {
  std::map<std::string, std::string> names;
  for (const Slot* slot : held_by(sandbox)) {
    if (slot->current) names[slot->order.credential] = slot->current->record().name;
  }
  return names;
}

std::vector<std::string> Ledger::problems_of(std::uint64_t sandbox) const {
  std::vector<std::string> problems;
  for (const Slot* slot : held_by(sandbox)) {
    std::string cause = slot->order.refusal.empty() ? slot->failure : slot->order.refusal;
    if (cause.empty() && slot->current) cause = slot->current->record().failure;
    if (cause.empty() && !slot->expired) continue;
    const char* state = slot->expired   ? "has expired"
                        : slot->current ? "cannot be renewed"
                                        : "cannot be minted";
    problems.push_back(fmt::format("the credential {} {}{}{}", slot->order.credential, state,
                                   cause.empty() ? "" : ": ", cause));
  }
  return problems;
}

std::vector<std::string> Ledger::problems() const {
  std::vector<std::string> problems = unreadable_;
  for (const auto& lease : leases_) {
    const LeaseRecord& record = lease->record();
    if (!record.retired || lease->ended()) continue;
    const bool is_overdue =
        instant_now() > record.due + kRevocationOverdue && !lease->only_rechecked() && !is_shared(*lease);
    if (record.failures == 0 && !is_overdue) continue;
    const char* delay = lease->running() ? "its minter has not finished" : "it waits for other minters";
    problems.push_back(fmt::format("the lease {} of {} is not revoked yet: {}", record.name,
                                   record.subject.name, record.failures > 0 ? record.failure : delay));
  }
  return problems;
}

std::vector<std::string> Ledger::unrevoked() const {
  std::vector<std::string> names;
  for (const auto& lease : leases_) {
    if (lease->ended() || lease->only_rechecked()) continue;
    const LeaseRecord& record = lease->record();
    names.push_back(record.failure.empty() ? record.name
                                           : fmt::format("{} ({})", record.name, record.failure));
  }
  return names;
}

}  // namespace postern
