// What a ledger does by itself: each pass compares the leases with the orders and the clock, and takes a
// step.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>

#include "agent/manager/leases/ledger.hpp"
#include "agent/manager/leases/minter_count.hpp"
#include "common/error.hpp"
#include "common/minting/handle.hpp"

namespace postern {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPass{250};
// For requests that had been given the old value, and have yet to reach their origin.
constexpr Instant kSuccessionGrace = 2000;
// Minters count against the agent's memory limit.
constexpr std::size_t kMaxMintersMib = 256;
constexpr std::uint32_t kTriesBeforeLeaving = 3;

// LiteLLM wants an alias that no other key has, on any node, ever.
std::string lease_name(const Subject& subject) {
  std::string sandbox = subject.name.substr(0, 48);
  std::ranges::replace_if(sandbox, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  std::random_device random;
  return fmt::format("postern-{}-{:08x}{:08x}", sandbox, random(), random());
}

// Some OAuth servers give the same token for as long as it is valid. The successor's minter has then taken
// over the rest of the handle.
bool would_revoke(const Grant& old, const Grant& next) {
  if (old.value != next.value) return false;
  return old.handle == next.handle ||
         std::ranges::any_of(old.handle, [&](const auto& entry) { return entry.second == next.value; });
}

template <typename Step>
void or_warn(const Step& step) {
  try {
    step();
  } catch (const std::exception& error) {
    spdlog::warn("{}", error.what());
  }
}

}  // namespace

void Ledger::give_up(Slot& slot) {
  for (std::shared_ptr<Lease>* place : {&slot.current, &slot.next}) {
    // Unsaved, it is still revoked: by this process, or by the next, which finds no order for it.
    if (const std::shared_ptr<Lease> lease = std::exchange(*place, nullptr))
      or_warn([&] { lease->retire(); });
  }
  slot.expired = false;
}

bool Ledger::is_on_demand(const Slot& slot, Instant now) {
  return slot.held && slot.order.on_first_use && slot.order.refusal.empty() && !slot.current &&
         now >= slot.not_before;
}

void Ledger::record_failure(Slot& slot, std::string cause, RetryAdvice advice, Instant now) {
  slot.failure = std::move(cause);
  slot.not_before = now + backoff_after(++slot.failures, advice);
  if (advice.seconds > 0 || advice.rate_limited)
    slot.failure += fmt::format(" (wait {} s before asking again)", (slot.not_before - now) / 1000);
  slot.demanded = false;
}

void Ledger::begin_lease(Slot& slot, Instant now) {
  LeaseRecord record{.name = lease_name(slot.subject), .subject = slot.subject, .order = slot.order};
  if (slot.current) record.grant.handle = slot.current->record().grant.handle;
  try {
    LeaseEntry entry = journal_.add(record);
    slot.next = leases_.emplace_back(std::make_shared<Lease>(office_, std::move(entry), std::move(record)));
  } catch (const Error& error) {
    record_failure(slot, error.what(), {}, now);
  }
}

void Ledger::take_next(Slot& slot, Instant now) {
  const std::shared_ptr<Lease> next = std::exchange(slot.next, nullptr);
  if (!next->live()) return record_failure(slot, next->record().failure, next->retry_advice(), now);
  slot.failures = 0;
  slot.failure.clear();
  const std::shared_ptr<Lease> old = std::exchange(slot.current, next);
  if (!old) return;
  if (would_revoke(old->record().grant, next->record().grant)) return old->disown();
  old->retire(kSuccessionGrace);
}

// Says whether the worker must be told.
bool Ledger::tend(Slot& slot, Instant now) {
  const Lease* before = slot.current.get();
  if (slot.next && (slot.next->usable(now) || slot.next->record().retired)) take_next(slot, now);

  const LeaseRecord* present = slot.current ? &slot.current->record() : nullptr;
  const bool wanted = present != nullptr ? slot.held && !present->grant.renewable && now >= present->due
                                         : !slot.order.on_first_use || slot.demanded;
  // A failed preparation waits to be told to whoever asked for it.
  const bool may_try =
      slot.order.refusal.empty() && now >= slot.not_before && (slot.held || slot.failure.empty());
  if (wanted && may_try && !slot.next) begin_lease(slot, now);

  const Instant expiry = present != nullptr ? present->expiry : 0;
  const bool expired = present != nullptr && now >= expiry;
  if (expired && !slot.expired)
    slot.current->note("expire", "requests that need it get 503 until it is renewed");
  slot.expired = expired;
  const bool on_demand = is_on_demand(slot, now);
  const bool changed =
      slot.current.get() != before || expiry != slot.told_expiry || on_demand != slot.on_demand;
  slot.told_expiry = expiry;
  slot.on_demand = on_demand;
  return changed && slot.held;
}

// An OAuth server may give one token to several sandboxes. It is revoked when the last has done with it.
bool Ledger::is_shared(const Lease& retired) const {
  const auto& handle = retired.record().grant.handle;
  const auto token = handle.find(kAccessToken);
  return token != handle.end() && std::ranges::any_of(leases_, [&](const auto& other) {
           return other->live() && other->record().grant.value == token->second;
         });
}

void Ledger::limit_memory() {
  std::multimap<std::size_t, MinterProcess*, std::greater<>> by_size;
  std::size_t total = 0;
  for (const auto& lease : leases_) {
    if (lease->running()) total += by_size.emplace(lease->minter().memory(), &lease->minter())->first;
  }
  for (const auto& [size, minter] : by_size) {
    if (total <= kMaxMintersMib << 20U) return;
    minter->kill(
        fmt::format("minters took over {} MiB together, and the largest was killed", kMaxMintersMib));
    total -= size;
  }
}

// Slow jobs cannot keep out a sandbox that has no minter: for it, only the jobs that have just begun count.
// Retries of slow jobs also count against each other, since those of ended sandboxes can pile up.
void Ledger::start_jobs(Instant now) {
  MinterCount all;
  MinterCount just_begun;
  MinterCount slow_retries;
  const auto count = [&](const Lease& lease) {
    all.add(lease.record());
    if (lease.minter().age() <= kSlowJob) just_begun.add(lease.record());
    if (lease.failed_slowly()) slow_retries.add(lease.record());
  };
  const auto has_room_for = [&](const Lease& lease) {
    const LeaseRecord& record = lease.record();
    return all.has_room_for(record) || (!all.has_sandbox_of(record) && just_begun.has_room_for(record) &&
                                        (!lease.failed_slowly() || slow_retries.has_room_for(record)));
  };
  for (const auto& lease : leases_) {
    if (lease->running()) count(*lease);
  }
  // Revocations come first, and otherwise leases take turns.
  const auto turn = [](const Lease& lease) {
    return std::pair(!lease.record().retired, lease.record().started);
  };
  leases_.sort([&](const auto& one, const auto& other) { return turn(*one) < turn(*other); });
  for (const auto& lease : leases_) {
    const std::optional<JobKind> job = lease->next_job(now);
    if (job == JobKind::revoke && is_shared(*lease)) {
      // One that has refresh tokens of its own stays, to revoke them when the others have done.
      if (lease->record().grant.handle.size() > 1) continue;
      or_warn([&] {
        lease->note("lease-left", "another lease has the same token, and will revoke it");
        lease->disown();
      });
      continue;
    }
    if (!job || !has_room_for(*lease)) continue;
    or_warn([&] { lease->start(*job); });
    if (lease->running()) count(*lease);
  }
}

void Ledger::advance() {
  changed_.notify();
  if (leases_.empty() && accounts_.empty()) return;
  timer_.start(kPass, [this] { advance(); });
  for (const auto& lease : leases_) or_warn([&] { lease->collect(); });
  const Instant now = instant_now();
  std::vector<std::uint64_t> changed;
  for (auto& [id, account] : accounts_) {
    bool stale = false;
    for (auto next = account.slots.begin(); next != account.slots.end();) {
      const auto entry = next++;
      Slot& slot = entry->second;
      if (slot.held || now < slot.kept_until) {
        or_warn([&] { stale = tend(slot, now) || stale; });
      } else {
        give_up(slot);
        account.slots.erase(entry);
      }
    }
    if (stale) changed.push_back(id);
  }
  std::erase_if(accounts_, [](const auto& entry) { return entry.second.slots.empty(); });
  for (const std::uint64_t id : changed) {
    if (const auto account = accounts_.find(id); account != accounts_.end())
      or_warn(std::function(account->second.changed));
  }
  limit_memory();
  start_jobs(instant_now());
  leases_.remove_if([](const auto& lease) { return lease->ended(); });
}

void Ledger::advance_soon() {
  timer_.start(milliseconds(0), [this] { advance(); });
}

Async<> Ledger::settle(std::chrono::seconds timeout) {
  const Instant deadline = instant_now() + timeout / milliseconds(1);
  const auto is_worth_waiting_for = [&](const std::shared_ptr<Lease>& lease) {
    const LeaseRecord& record = lease->record();
    if (lease->ended() || lease->running()) return !lease->ended();
    if (!record.retired || lease->only_rechecked() || record.due >= deadline || is_shared(*lease))
      return false;
    // One that was inherited has had its tries, and must not slow every run while its provider is down.
    return record.failures < (lease->inherited() ? 1 : kTriesBeforeLeaving);
  };
  for (advance(); std::ranges::any_of(leases_, is_worth_waiting_for) && instant_now() < deadline; advance())
    co_await sleep_for(milliseconds(10));
}

}  // namespace postern
