// Holds one sandbox to its share of the log. Past that, its records are summed, and the sums are written.
#pragma once

#include "agent/manager/audit/audit_log.hpp"
#include "agent/manager/audit/tally.hpp"

namespace postern {

// Bytes that may be spent at once, and come back in an hour.
class Allowance {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Allowance(std::uint64_t bytes) : size_(static_cast<double>(bytes)), left_(size_) {}

  void spend(std::size_t bytes) { left_ -= static_cast<double>(bytes); }
  bool covers_record(Clock::time_point now = Clock::now()) { return left_at(now) > 0; }
  // Sums may overdraw it, so that they need not wait for room that single records would take first.
  bool covers_sums(Clock::time_point now = Clock::now()) { return left_at(now) > -size_ / 4; }

 private:
  double left_at(Clock::time_point now);

  double size_;
  double left_;
  Clock::time_point refilled_ = Clock::now();
};

class Budget {
 public:
  // Takes over the sums that an earlier agent left in `directory`.
  Budget(AuditLog& audit, const fs::path& directory);

  void write(const Subject& subject, const FlowEvent& reported);
  void write(const Subject& subject, const Note& note);
  // Keeps the sums for the next agent. False if there is no room.
  bool save();
  bool has_sums() const { return !flows_.sums.rows().empty() || !notes_.sums.rows().empty(); }
  // Puts the sums on the record, and flushes it. Unless `all`, those that the budget does not cover wait.
  void write_sums(const Subject& subject, bool all);

 private:
  struct Share {
    Allowance allowance;
    Tally sums;
  };

  AuditLog& audit_;
  Share flows_;
  Share notes_;  // apart, so that a flood of flows delays no report of a risk
};

}  // namespace postern
