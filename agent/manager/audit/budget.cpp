#include "agent/manager/audit/budget.hpp"

#include <algorithm>

namespace postern {
namespace {

// How many more rows a table has each time that its keys say less.
constexpr std::size_t kRowsPerStep = 64;

// The operator's steps, and those of credentials, which have their own timers.
bool is_exempt(const Note& note) {
  constexpr auto kSteps = std::to_array<std::string_view>(
      {"start", "update", "adopt", "replace-worker", "close", "end", "grant", "grant-end"});
  return note.layer != "lifecycle" || std::ranges::count(kSteps, note.action) > 0;
}

// The fullest key for which `sums` has room.
TallyRow::Key sum_key(const Tally& sums, const FlowEvent& event) {
  TallyRow::Key key{.rule = event.rule,
                    .credentials = event.credentials,
                    .layer = event.layer,
                    .verdict = event.verdict,
                    .reason = event.reason,
                    .inbound = event.inbound,
                    .unchecked = event.unchecked,
                    .action = event.action};
  TallyRow::Key full = key;
  full.is_address = event.host.empty() && event.address;
  full.host = full.is_address ? std::string_view(event.address->text()) : event.host;
  full.model = event.model, full.protocol = event.protocol, full.port = event.port;
  if (sums.has_room(full, Tally::kMaxRows)) return full;
  // The sandbox chooses the model's name, and must not hide a destination by it.
  full.model = {}, full.folded = true;
  if (sums.has_room(full, Tally::kMaxRows + kRowsPerStep)) return full;
  key.folded = true;
  if (sums.has_room(key, Tally::kMaxRows + 2 * kRowsPerStep)) return key;
  key.rule = {}, key.credentials = {};
  if (!sums.has_room(key, Tally::kMaxRows + 3 * kRowsPerStep)) key.reason = Reason::none;
  return key;
}

std::chrono::system_clock::time_point moment_of(std::int64_t nanoseconds) {
  return std::chrono::system_clock::time_point(std::chrono::nanoseconds(nanoseconds));
}

FlowEvent summed_event(const TallyRow& row) {
  const TallyRow::Key& key = row.key;
  return {.time = moment_of(row.last_ns),
          .layer = key.layer,
          .verdict = key.verdict,
          .action = key.action,
          .reason = key.reason,
          .rule = key.rule.text(),
          .host = key.is_address ? "" : key.host.text(),
          .address = key.is_address ? Address::parse(key.host.text()) : std::nullopt,
          .port = key.port,
          .credentials = key.credentials.text(),
          .bytes_out = row.bytes_out,
          .bytes_in = row.bytes_in,
          .detail = "summed, as the sandbox is past its budget",
          .model = key.model.text(),
          .tokens = row.tokens,
          .protocol = key.protocol.text(),
          .inbound = key.inbound,
          .unchecked = key.unchecked};
}

}  // namespace

double Allowance::left_at(Clock::time_point now) {
  const std::chrono::duration<double, std::chrono::hours::period> passed =
      now - std::exchange(refilled_, now);
  return left_ = std::min(size_, left_ + size_ * passed.count());
}

Budget::Budget(AuditLog& audit, const fs::path& directory)
    : audit_(audit),
      flows_{Allowance(audit.sandbox_budget()), Tally(directory / "flow-sums")},
      notes_{Allowance(audit.sandbox_budget() / 8), Tally(directory / "note-sums")} {}

void Budget::write(const Subject& subject, const FlowEvent& reported) {
  if (flows_.allowance.covers_record()) return flows_.allowance.spend(audit_.write(subject, reported));
  const FlowEvent event = as_recorded(reported);
  audit_.count(subject, event);
  flows_.sums.add(sum_key(flows_.sums, event), event, event.action == Action::traffic ? 0 : 1);
}

// In a note's row, `rule` is its action and `host` its detail.
void Budget::write(const Subject& subject, const Note& note) {
  if (is_exempt(note)) {
    audit_.write(subject, note);
  } else if (notes_.allowance.covers_record()) {
    notes_.allowance.spend(audit_.write(subject, note));
  } else {
    TallyRow::Key key{.host = std::string_view(note.detail), .rule = note.action, .folded = true};
    if (!notes_.sums.has_room(key, kRowsPerStep)) key.host = {};
    notes_.sums.add(key, {}, std::max<std::uint64_t>(note.count, 1));
  }
}

bool Budget::save() {
  const bool has_flows = flows_.sums.save();
  return notes_.sums.save() && has_flows;
}

// The records come before the table is cleared, so a crash may repeat sums and never loses any.
void Budget::write_sums(const Subject& subject, bool all) {
  const auto write_rows = [&](Share& share, const auto& write_row) {
    if (share.sums.rows().empty() || (!all && !share.allowance.covers_sums())) return;
    for (const TallyRow& row : share.sums.rows()) share.allowance.spend(write_row(row));
    audit_.flush();
    share.sums.clear();
    audit_.settle();
  };
  write_rows(flows_, [&](const TallyRow& row) {
    return audit_.write_sum(subject, summed_event(row), row.count, moment_of(row.first_ns));
  });
  write_rows(notes_, [&](const TallyRow& row) {
    return audit_.write(
        subject,
        Note{.action = row.key.rule.text(), .detail = std::string(row.key.host.text()), .count = row.count});
  });
}

}  // namespace postern
