// One minted key's life: intended, minted, renewed, retired, revoked. Each step is in the journal first.
#pragma once

#include <functional>
#include <memory>

#include "agent/manager/leases/lease_journal.hpp"
#include "agent/manager/leases/minter_process.hpp"

namespace postern {

// What a ledger lends to each of its leases.
struct LeaseOffice {
  EventLoop& loop;
  CoreLink& core;
  AuditLog& audit;
  std::function<void()> job_ended;
};

// How long to wait, in milliseconds, after so many failures in a row.
Instant backoff_after(std::uint32_t failures, RetryAdvice advice);

// A job that takes longer than this is slow.
constexpr std::chrono::seconds kSlowJob{2};

class Lease {
 public:
  Lease(const LeaseOffice& office, LeaseEntry entry, LeaseRecord record, bool inherited = false);

  const LeaseRecord& record() const { return record_; }
  bool live() const { return !record_.retired && !record_.grant.value.empty(); }
  // It is live, and its provider has had the time to learn of it.
  bool usable(Instant now) const;
  bool inherited() const { return inherited_; }
  bool running() const { return minter_ != nullptr; }
  // Only while it is running.
  MinterProcess& minter() const { return *minter_; }
  // Its last job was slow, and failed.
  bool failed_slowly() const { return failed_slowly_; }
  // Nothing of it is left, at the provider or in the journal.
  bool ended() const { return ended_; }
  // It has been deleted once, and is looked for again only in case its mint lands late.
  bool only_rechecked() const { return record_.found_absent; }

  // What the provider said when it refused the mint.
  RetryAdvice retry_advice() const { return retry_advice_; }

  // Takes in the report of a job that has ended, and ends a lease that has nothing to revoke.
  void collect();
  // The job that is due, if any.
  std::optional<JobKind> next_job(Instant now) const;
  void start(JobKind operation);

  // Later jobs use the order's present root keys and network.
  void follow(const Subject& subject, const Order& order);
  void retire(Instant grace = 0);
  // For a key that another lease answers for.
  void disown();
  void note(std::string_view action, std::string detail) const;

 private:
  Job job_for(JobKind operation);
  void take_grant(Grant grant, Instant now);
  void fail(std::string_view action, const JobReport& report, Instant now);
  // Why a mint gave no key that can be used; empty if it gave one.
  std::string flaw_of(const JobReport& report) const;
  void after_mint(JobReport report, Instant now);
  void after_renew(JobReport report, Instant now);
  void after_revoke(const JobReport& report, Instant now);
  void take_in(JobReport report);
  bool try_save() const;
  void end();

  const LeaseOffice& office_;
  LeaseEntry entry_;
  LeaseRecord record_;
  bool inherited_;
  std::unique_ptr<MinterProcess> minter_;
  std::string root_fingerprints_;  // of the keys that its last job was given
  RetryAdvice retry_advice_;
  bool failed_slowly_ = false;
  bool ended_ = false;
};

}  // namespace postern
