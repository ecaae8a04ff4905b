#include "evidence/record_filter.hpp"

#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>

#include "agent/manager/audit/json_line.hpp"
#include "common/policy/host_pattern.hpp"
#include "common/words.hpp"
#include "evidence/shown_text.hpp"

namespace postern {
namespace {

template <typename Value, typename Test>
bool is_free_or(const std::vector<Value>& values, const Test& test) {
  return values.empty() || std::ranges::any_of(values, test);
}

bool is_free_or_lists(const std::vector<std::string>& values, std::string_view text) {
  return is_free_or(values, [&](const std::string& value) {
    return shown(value, kMaxPeerLength) == shown(text.empty() ? "-" : text, kMaxPeerLength);
  });
}

bool fits_name(const std::string& pattern, std::string_view name) {
  if (pattern.find('*') == std::string::npos) return pattern == name;
  return !name.empty() && ::fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
}

}  // namespace

std::optional<std::chrono::seconds> read_age(const std::string& text) {
  static const RE2 kPart(R"((\d{1,6})([smhd]))");
  re2::StringPiece rest(text);
  std::chrono::seconds age{};
  int amount = 0;
  for (char unit = 0; RE2::Consume(&rest, kPart, &amount, &unit);)
    age += std::chrono::seconds(unit == 's' ? 1 : unit == 'm' ? 60 : unit == 'h' ? 3600 : 86400) * amount;
  return rest.empty() && !text.empty() ? std::optional(age) : std::nullopt;
}

void RecordFilter::add_host(std::string_view text) {
  if (const auto range = Cidr::parse(text)) return ranges_.push_back(*range);
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.empty() || text.find_first_of("/:") != std::string_view::npos)
    throw Error("--host takes a name, *.NAME, **.NAME, an address or a range, with no port: not {}",
                quote(text));
  hosts_.push_back(to_lower(text));
}

void RecordFilter::add_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end() || port == 0)
    throw Error("--port takes a number from 1 to 65535, not {}", quote(text));
  ports_.push_back(port);
}

void RecordFilter::add_verdict(std::string_view text) {
  const std::string verdict = to_lower(text);
  if (verdict != "allow" && verdict != "deny" && verdict != "would-deny" && verdict != "failed")
    throw Error("--verdict takes allow, deny, would-deny or failed, not {}", quote(text));
  verdicts_.push_back(verdict);
}

bool RecordFilter::has_host(const AuditRecord& record) const {
  if (std::ranges::any_of(hosts_, [&](const std::string& host) { return host_covers(host, record.host); }))
    return true;
  if (ranges_.empty()) return hosts_.empty();
  const auto address = Address::parse(record.address);
  return address && std::ranges::any_of(ranges_, [&](const Cidr& range) { return range.contains(*address); });
}

bool RecordFilter::has_node(const AuditRecord& record) const {
  return is_free_or(nodes, [&](const std::string& name) { return fits_name(name, record.node); });
}

bool RecordFilter::has_time(const AuditRecord& record) const {
  return record.time >= since && (until.empty() || record.time < until);
}

bool RecordFilter::has_sandbox(const AuditRecord& record) const {
  const auto is_sandbox = [&](const std::string& wanted) {
    return fits_name(wanted, record.sandbox) || fits_name(wanted, record.run_id) || wanted == record.uid ||
           fits_name(wanted, record.sandbox_label()) || wanted == std::to_string(record.sandbox_id);
  };
  const auto is_namespace = [&](const std::string& name) { return fits_name(name, record.namespace_name); };
  return is_free_or(sandboxes, is_sandbox) && is_free_or(namespaces, is_namespace) &&
         (instances.empty() || is_free_or_lists(instances, record.sandbox_key()));
}

bool RecordFilter::is_touched_by_loss(const AuditRecord& record) const {
  return record.reports_loss() && has_time(record) && has_node(record) &&
         (record.sandbox_id == 0 || has_sandbox(record));
}

bool RecordFilter::passes(const AuditRecord& record) const {
  const auto is_verdict = [&](const std::string& verdict) {
    return verdict == "failed" ? record.has_failed() : verdict == record.verdict;
  };
  const auto is_credential = [&](std::string_view name) { return is_free_or_lists(credentials, name); };
  const auto is_operation = [&](const std::string& pattern) {
    return std::ranges::any_of(record.operations,
                               [&](std::string_view done) { return fits_name(pattern, done); });
  };
  return has_time(record) && has_node(record) && has_sandbox(record) && is_free_or(verdicts_, is_verdict) &&
         is_free_or(operations, is_operation) &&
         (record.credentials.empty() ? is_credential("")
                                     : std::ranges::any_of(record.credentials, is_credential)) &&
         is_free_or(ports_, [&](std::uint16_t port) { return port == record.port; }) &&
         is_free_or_lists(processes, record.comm) && is_free_or_lists(rules, record.rule) &&
         is_free_or_lists(reasons, record.row_reason()) && has_host(record) &&
         (destinations.empty() || is_free_or_lists(destinations, record.peer()));
}

std::string read_moment(std::string_view text, std::chrono::system_clock::time_point now) {
  using namespace std::chrono;  // NOLINT(google-build-using-namespace)
  const std::string given = to_lower(trim(text));
  if (const auto age = read_age(given); age && *age < years(50)) return format_time(now - *age);

  static const RE2 kTime(
      R"(([12]\d{3})-(\d\d)-(\d\d)(?:[t ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,6})\d*)?)?(?:z|([+-]\d\d):?([0-5]\d))?)?)");
  std::array<std::string, 9> part;
  const auto number = [&](std::size_t at) { return part.at(at).empty() ? 0 : std::stoi(part.at(at)); };
  const bool matches = RE2::FullMatch(given, kTime, part.data(), &part[1], &part[2], &part[3], &part[4],
                                      &part[5], &part[6], &part[7], &part[8]);
  const year_month_day date = year(number(0)) / number(1) / number(2);
  if (!matches || !date.ok() || number(0) < 1970 || number(0) > 2200)
    throw Error("{} is not a time: write 2026-01-31T09:30:00Z, 2026-01-31, or an age such as 15m",
                quote(text));
  part[6].resize(6, '0');
  const minutes ahead = hours(number(7)) + minutes(part[7].starts_with('-') ? -number(8) : number(8));
  return format_time(sys_days(date) + hours(number(3)) + minutes(number(4)) + seconds(number(5)) +
                     microseconds(number(6)) - ahead);
}

}  // namespace postern
