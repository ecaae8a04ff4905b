#include "evidence/map/traffic.hpp"

#include <algorithm>

#include "agent/manager/audit/tally.hpp"
#include "evidence/map/names.hpp"

namespace postern::map {
namespace {

constexpr std::size_t kMaxCredentials = 32;  // of one flow
constexpr std::string_view kOthers = "(others)";

}  // namespace

Volume Volume::of(const AuditRecord& record) {
  return {1, record.occurrences(), record.bytes_out, record.bytes_in};
}

void Volume::add(const Volume& other) {
  add_up(records, other.records);
  add_up(count, other.count);
  add_up(bytes_out, other.bytes_out);
  add_up(bytes_in, other.bytes_in);
}

std::uint64_t Volume::bytes() const {
  std::uint64_t sum = bytes_out;
  add_up(sum, bytes_in);
  return sum;
}

void Span::add(std::string_view time) {
  time = time.substr(0, kMaxTime);
  if (time.empty()) return;
  if (first.empty() || time < first) first = time;
  if (time > last) last = time;
}

Part::Key Part::Key::of(const AuditRecord& record) {
  Key key{.process = shown(record.row_process(), kMaxWordLength),
          .rule = shown(record.rule, kMaxWordLength),
          .run_id = shown(record.run_id, kMaxNameLength),
          .reason = shown(record.row_reason().empty() ? "-" : record.row_reason(), kMaxWordLength),
          .failed = record.has_failed(),
          .unchecked = record.unchecked};
  for (const std::string_view name : record.credentials) {
    std::string safe = shown(key.credentials.size() < kMaxCredentials ? name : kOthers, kMaxWordLength);
    if (std::ranges::count(key.credentials, safe) == 0) key.credentials.push_back(std::move(safe));
  }
  return key;
}

// A sandbox names its own processes, so that is what gives way first: it cannot blur a credential or a
// reason by inventing them.
Part& Traffic::part_for(Part::Key key, const PartLimits& limits) {
  const auto find = [&] { return std::ranges::find(parts, key, &Part::key); };
  if (const auto known = find(); known != parts.end()) return *known;
  const auto folded = static_cast<std::size_t>(
      std::ranges::count_if(parts, [](const Part& part) { return part.key.folded; }));
  if (key.folded || parts.size() - folded >= limits.whole) {
    key.process = key.rule = key.run_id = "";
    key.folded = true;
    if (find() == parts.end() && folded >= limits.folded) {
      if (key.reason != "allowed") key.reason = kOthers;
      if (!key.credentials.empty()) key.credentials = {std::string(kOthers)};
    }
    if (const auto known = find(); known != parts.end()) return *known;
  }
  return parts.emplace_back(Part{std::move(key)});
}

Part& Traffic::add(const AuditRecord& record, const PartLimits& limits) {
  Part& part = part_for(Part::Key::of(record), limits);
  part.volume.add(Volume::of(record));
  part.span.add(record.time);
  return part;
}

void Traffic::absorb(Traffic other, const PartLimits& limits, std::size_t max_samples) {
  std::ranges::sort(other.parts, std::greater{}, [](const Part& part) { return part.volume.bytes_out; });
  for (Part& taken : other.parts) {
    Part& part = part_for(std::move(taken.key), limits);
    part.volume.add(taken.volume);
    part.span.add(taken.span.first);
    part.span.add(taken.span.last);
    part.samples.absorb(std::move(taken.samples), max_samples);
  }
}

Volume Traffic::volume() const {
  Volume sum;
  for (const Part& part : parts) sum.add(part.volume);
  return sum;
}

Span Traffic::span() const {
  Span all;
  for (const Part& part : parts) all.add(part.span.first), all.add(part.span.last);
  return all;
}

bool Traffic::has_credential() const {
  return std::ranges::any_of(parts, [](const Part& part) { return !part.key.credentials.empty(); });
}

Counts Traffic::reasons() const {
  Counts counts;
  for (const Part& part : parts) {
    if (part.key.reason != "allowed") add_up(counts[part.key.reason], part.volume.count);
  }
  return counts;
}

Counts Traffic::credentials() const {
  Counts counts;
  for (const Part& part : parts) {
    for (const std::string& name : part.key.credentials) add_up(counts[name], part.volume.count);
  }
  return counts;
}

}  // namespace postern::map
