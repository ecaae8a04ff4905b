#include "agent/manager/leases/lease.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>

#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/lifecycle/resolver.hpp"
#include "agent/manager/link/core_link.hpp"
#include "common/error.hpp"
#include "common/minting/handle.hpp"
#include "common/policy/maskable.hpp"

namespace postern {
namespace {

constexpr Instant kSecond = 1000;
constexpr Instant kMaxBackoff = 60 * kSecond;
// GitHub's rule: a client that is rate limited waits a minute, and then longer each time.
constexpr Instant kFirstLimitedBackoff = 60 * kSecond;
constexpr Instant kMaxLimitedBackoff = 8 * kFirstLimitedBackoff;
constexpr const char* kLeftDetail =
    "the provider cannot revoke it: it is valid until it expires or is changed there";
// A mint that got no reply may still be waiting in the provider's queue, for up to this long.
constexpr Instant kLateLanding = 120 * kSecond;

Instant jittered(Instant span, double least, double most) {
  static std::minstd_rand generator(std::random_device{}());
  return static_cast<Instant>(static_cast<double>(span) *
                              std::uniform_real_distribution(least, most)(generator));
}

// Until the provider has dropped all that the handle revokes.
Instant life_of(const Grant& grant) {
  return std::max(grant.seconds, seconds_in(grant, kMaxTermLength)) * kSecond;
}

Instant delay_of(const Grant& grant) {
  return seconds_in(grant, kDelay) * kSecond;
}

bool same_access(const Source& one, const Source& other) {
  return one.keys == other.keys && one.network == other.network;
}

// The machine's resolver is read for each job, since a lease can outlast a laptop's network.
Source with_resolver(CoreLink& core, Source source) {
  ProviderNetwork& network = source.network;
  if (!network.resolvers.empty()) return source;
  ResolverSettings machine = parse_resolver_files(core.ask<&core::Files::resolver>());
  std::erase_if(machine.hosts, [&](const auto& host) {
    if (network.proxy && network.proxy->host == host.first) return false;
    return host.first != "api.github.com" && source.provider.find("//" + host.first) == std::string::npos;
  });
  network.resolvers = std::move(machine.servers);
  network.hosts = std::move(machine.hosts);
  return source;
}

}  // namespace

Instant backoff_after(std::uint32_t failures, RetryAdvice advice) {
  const auto doubled = [&](Instant first, Instant longest) {
    return std::min(longest, first / 2 << std::min(failures, 10U));
  };
  const Instant asked = std::max(advice.seconds * kSecond,
                                 advice.rate_limited ? doubled(kFirstLimitedBackoff, kMaxLimitedBackoff) : 0);
  return std::max(jittered(doubled(kSecond, kMaxBackoff), 0.75, 1), asked + jittered(kSecond, 0, 0.25));
}

Lease::Lease(const LeaseOffice& office, LeaseEntry entry, LeaseRecord record, bool inherited)
    : office_(office), entry_(std::move(entry)), record_(std::move(record)), inherited_(inherited) {
  if (!record_.running) return;
  minter_ =
      std::make_unique<MinterProcess>(office_.core, entry_.report_file(), timeout_of(record_.order.source),
                                      std::chrono::milliseconds(instant_now() - record_.started));
}

bool Lease::usable(Instant now) const {
  const Instant delay = delay_of(record_.grant);
  return live() && (delay == 0 || now >= record_.minted + delay);
}

void Lease::note(std::string_view action, std::string detail) const {
  const bool mints = action == "mint";
  const std::string fingerprint =
      mints ? office_.audit.fingerprint(record_.subject, record_.grant.value) : "";
  office_.audit.write(record_.subject,
                      Note{.layer = "credential",
                           .action = action,
                           .detail = std::move(detail),
                           .credential = record_.order.credential,
                           .lease = record_.name,
                           .fingerprint = fingerprint,
                           .root_fingerprints = mints ? root_fingerprints_ : std::string_view()});
  office_.audit.flush();
}

std::optional<JobKind> Lease::next_job(Instant now) const {
  if (ended_ || running() || now < record_.due) return std::nullopt;
  if (record_.retired) return record_.grant.handle.empty() ? std::nullopt : std::optional(JobKind::revoke);
  if (!live()) return JobKind::mint;
  return record_.grant.renewable ? std::optional(JobKind::renew) : std::nullopt;
}

Job Lease::job_for(JobKind operation) {
  for (const auto& [field, file] : record_.order.key_files) {
    try {
      record_.order.source.keys[field] = clean_secret(
          file.filename().native(), office_.core.ask<&core::Files::read_issuer_key>(file).reveal());
    } catch (const Error&) {
      // What was minted must still be revoked, with the key that minted it.
      if (operation != JobKind::revoke) throw;
    }
  }
  return {.operation = operation,
          .lease = record_.name,
          .source = with_resolver(office_.core, record_.order.source),
          .grant = record_.grant};
}

// A crash after the save leaves a job with no report, which has sent nothing. One after the start leaves a
// minter that finishes alone.
void Lease::start(JobKind operation) {
  record_.running = operation;
  record_.started = instant_now();
  try {
    const Job job = job_for(operation);
    root_fingerprints_.clear();
    for (const auto& [field, key] : job.source.keys)
      root_fingerprints_ += office_.audit.fingerprint(record_.subject, key) + ',';
    remove_tree(entry_.report_file());
    if (operation == JobKind::revoke)
      try_save();
    else
      entry_.save(record_);
    minter_ = std::make_unique<MinterProcess>(office_.core, entry_.report_file(), timeout_of(job.source));
    minter_->start(office_.loop, job, office_.job_ended);
  } catch (const Error& error) {
    office_.job_ended();
    take_in({.failure = error.what()});
  }
}

void Lease::collect() {
  if (running()) {
    if (std::optional<JobReport> report = minter_->collect()) take_in(std::move(*report));
  }
  if (ended_ || running() || !record_.retired || !record_.grant.handle.empty()) return;
  if (record_.unanswered) {
    const std::string detail =
        "the provider's reply was lost, and it cannot look the key up: if it made one, that is left to "
        "expire";
    spdlog::warn("the credential {} of {}: {}", record_.order.credential, record_.subject.name, detail);
    note("lease-lost", detail);
  } else if (record_.grant.irrevocable) {
    note("lease-left", kLeftDetail);
  }
  end();
}

// The audit record comes before the save, so a crash may repeat one and never loses one.
void Lease::take_in(JobReport report) {
  failed_slowly_ = !report.succeeded && running() && minter_->age() > kSlowJob;
  minter_.reset();
  const JobKind operation = *std::exchange(record_.running, std::nullopt);
  const Instant now = instant_now();
  if (operation == JobKind::mint)
    after_mint(std::move(report), now);
  else if (operation == JobKind::renew)
    after_renew(std::move(report), now);
  else
    after_revoke(report, now);
  if (ended_) return;
  if (record_.retired) record_.grant.value = Secret();
  if (try_save()) remove_tree(entry_.report_file());
}

void Lease::take_grant(Grant grant, Instant now) {
  const Instant term = grant.seconds * kSecond;
  record_.grant = std::move(grant);
  record_.failures = 0;
  record_.failure.clear();
  record_.due = now;
  record_.lapse = std::max(record_.lapse, now + life_of(record_.grant));
  if (term == 0) return;
  record_.expiry = record_.started + term;
  if (record_.retired) return;
  // A successor needs time for its mint, and then for its own delay.
  const Instant latest = record_.expiry - 2 * delay_of(record_.grant);
  record_.due = std::max(std::min(record_.started + jittered(term, 0.6, 0.75), latest), now + kSecond / 2);
}

void Lease::fail(std::string_view action, const JobReport& report, Instant now) {
  // A provider that is down for a day gives a few records, not one a minute.
  if (report.failure != record_.failure && (record_.failures < 8 || record_.failures % 32 == 0))
    note(action, report.failure);
  record_.failure = report.failure;
  record_.due = now + backoff_after(++record_.failures, report.retry);
}

std::string Lease::flaw_of(const JobReport& report) const {
  if (!report.succeeded || report.grant.value.empty() || report.grant.seconds == 0)
    return report.failure.empty() ? "the provider gave nothing" : report.failure;
  try {
    const Order& order = record_.order;
    if (!order.unmasked) require_maskable(order.credential, order.signs, report.grant.value.reveal());
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void Lease::after_mint(JobReport report, Instant now) {
  record_.minted = now;
  record_.unanswered = report.unanswered;
  std::string flaw = flaw_of(report);
  if (flaw.empty()) {
    take_grant(std::move(report.grant), now);
    const std::uint32_t delay = seconds_in(record_.grant, kDelay);
    return note("mint", fmt::format("valid for {} s{}", record_.grant.seconds,
                                    delay == 0 ? "" : fmt::format(", and first used after {} s", delay)));
  }
  record_.retired = true;
  take_grant(std::move(report.grant), now);
  if (record_.unanswered) record_.lapse += kLateLanding;
  record_.failure = std::move(flaw);
  retry_advice_ = report.retry;
  note("mint-failed", record_.failure);
}

void Lease::after_renew(JobReport report, Instant now) {
  if (!report.succeeded) {
    // It may have been extended all the same.
    record_.lapse = std::max(record_.lapse, now + life_of(record_.grant));
    if (!record_.retired) fail("renew-failed", report, now);
    return;
  }
  take_grant(std::move(report.grant), now);
  if (record_.grant.seconds == 0)
    return note("renew-failed", "the provider will not extend it: a successor is minted");
  note("renew", fmt::format("valid for {} s", record_.grant.seconds));
}

void Lease::after_revoke(const JobReport& report, Instant now) {
  if (!report.succeeded) {
    fail("revoke-failed", report, now);
    if (now < record_.lapse) return;
    note("lease-expired", "it was never revoked, and its provider has dropped it by now");
  } else if (report.absent && record_.unanswered && now < record_.minted + kLateLanding) {
    record_.failures = 0;
    record_.found_absent = true;
    record_.due = now + std::clamp(now - record_.minted, kSecond, kLateLanding / 4);
    return;
  } else if (report.grant.irrevocable) {
    note("lease-left", kLeftDetail);
  } else {
    note("revoke", report.absent ? "the provider no longer had it" : "");
  }
  end();
}

// A full tmpfs must hold up no revocation. The next agent retires every lease that no sandbox holds, whatever
// its record says.
bool Lease::try_save() const {
  try {
    entry_.save(record_);
    return true;
  } catch (const Error& error) {
    spdlog::warn("the lease {}: {}", record_.name, error.what());
    return false;
  }
}

void Lease::end() {
  ended_ = true;
  entry_.erase();
}

void Lease::follow(const Subject& subject, const Order& order) {
  if (ended_) return;
  record_.subject = subject;
  Source source = order.source;
  for (const auto& [field, file] : order.key_files) {
    const auto read = record_.order.source.keys.find(field);
    if (read != record_.order.source.keys.end()) source.keys.insert(*read);
  }
  if (same_access(source, record_.order.source)) return;
  record_.order.source = std::move(source);
  // The new key may be what was missing.
  if (record_.failures > 0) record_.due = instant_now();
  try_save();
}

void Lease::retire(Instant grace) {
  if (ended_ || std::exchange(record_.retired, true)) return;
  // Before its mint, the handle is its predecessor's.
  if (record_.minted == 0) record_.grant.handle.clear();
  record_.grant.value = Secret();
  record_.failures = 0;
  record_.failure.clear();
  record_.due = instant_now() + grace;
  try_save();
}

void Lease::disown() {
  record_.grant = {};
  retire();
}

}  // namespace postern
