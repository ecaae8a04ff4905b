// Every lease of a node: it fills its sandboxes' orders, keeps them filled, and revokes what no order wants.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/manager/leases/lease.hpp"
#include "common/async/coroutine.hpp"
#include "common/worker/messages.hpp"

namespace postern {

// No call but settle() waits for a provider.
class Ledger {
 public:
  // It takes over the journal's orphans, and in the loop's next turn retires those that hold() has not
  // claimed. With `proxy_resolves`, their proxies may resolve names, even if they could not at the mint.
  // It notifies `changed` after each of its passes.
  Ledger(EventLoop& loop, CoreLink& core, fs::path home, AuditLog& audit, bool proxy_resolves,
         Condition& changed);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // Has each order filled that is new to the sandbox, and not for first use. True once each has a lease. If
  // one cannot be had, it gives up the others, and throws Error.
  bool prepare(const Subject& subject, const std::vector<Order>& orders);
  // Would prepare() only return false again?
  bool is_preparing(std::uint64_t sandbox, const std::vector<Order>& orders) const;
  // Makes these the sandbox's standing orders. `changed` is called, from the loop, when its values have
  // changed.
  void hold(const Subject& subject, const std::vector<Order>& orders, std::function<void()> changed);
  // Gives up all that the sandbox holds or has prepared.
  void release(std::uint64_t sandbox);
  void release_all();
  // The sandbox's worker has a request that waits for this credential.
  void demand(std::uint64_t sandbox, std::string_view credential);

  void add_values(std::uint64_t sandbox, Configuration& configuration) const;
  // The name of each credential's present lease.
  std::map<std::string, std::string> leases_of(std::uint64_t sandbox) const;
  std::vector<std::string> problems_of(std::uint64_t sandbox) const;
  // Leases whose revocation has failed or is overdue; and all that may still be alive.
  std::vector<std::string> problems() const;
  std::vector<std::string> unrevoked() const;

  bool empty() const { return leases_.empty() && unreadable_.empty(); }
  // Waits until each revocation has had a fair try, or time is up.
  Async<> settle(std::chrono::seconds timeout);

 private:
  struct Slot {
    Subject subject;
    Order order;
    bool held = false;  // otherwise it is only prepared, and kept until `kept_until`
    Instant kept_until = 0;
    bool demanded = false;
    std::shared_ptr<Lease> current;
    std::shared_ptr<Lease> next;  // being minted
    std::uint32_t failures = 0;
    std::string failure;
    Instant not_before = 0;
    bool expired = false;
    bool on_demand = false;  // as the worker was last told
    Instant told_expiry = 0;
  };
  struct Account {
    std::map<std::string, Slot> slots;  // by the order's identity
    std::function<void()> changed;
  };

  void inherit(LeaseJournal::Orphan orphan);
  std::vector<const Slot*> held_by(std::uint64_t sandbox) const;
  void begin_lease(Slot& slot, Instant now);
  static void take_next(Slot& slot, Instant now);
  static void give_up(Slot& slot);
  static bool is_on_demand(const Slot& slot, Instant now);
  static void record_failure(Slot& slot, std::string cause, RetryAdvice advice, Instant now);
  bool tend(Slot& slot, Instant now);
  bool is_shared(const Lease& retired) const;
  void limit_memory();
  void start_jobs(Instant now);
  void advance();
  void advance_soon();

  LeaseOffice office_;
  LeaseJournal journal_;
  Timer timer_;
  Condition& changed_;
  std::list<std::shared_ptr<Lease>> leases_;
  std::map<std::uint64_t, Account> accounts_;
  std::vector<std::string> unreadable_;
};

}  // namespace postern
