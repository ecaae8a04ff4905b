#include "evidence/export/event.hpp"

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <ctime>

#include "agent/manager/audit/json_line.hpp"

namespace postern::exporting {
namespace {

Severity severity_of(const AuditRecord& record) {
  constexpr auto kLosses =
      std::to_array<std::string_view>({"cut-short", "flows-cut", "log-removed", "log-retry"});
  constexpr auto kIncidents =
      std::to_array<std::string_view>({"repair", "trouble", "risk", "risk-accepted", "worker-restart",
                                       "expire", "lease-expired", "lease-left"});
  if (record.is_flow())
    return record.verdict == "allow" || record.reason == "denied-quietly" ? Severity::info
                                                                          : Severity::warning;
  if (record.reports_loss() || record.layer == "export" || record.action.ends_with("-lost") ||
      std::ranges::count(kLosses, record.action) > 0)
    return Severity::error;
  const bool is_incident =
      record.action.ends_with("-failed") || std::ranges::count(kIncidents, record.action) > 0;
  return is_incident ? Severity::warning : Severity::info;
}

// The parser reads 1e999 as infinity, which JSON cannot hold. The record's own line still has the number.
void spell_infinities(boost::json::value& value) {
  if (value.is_double() && !std::isfinite(value.get_double())) {
    value = value.get_double() < 0 ? "-Infinity" : "Infinity";
  } else if (value.is_array()) {
    for (boost::json::value& item : value.get_array()) spell_infinities(item);
  } else if (value.is_object()) {
    for (auto& field : value.get_object()) spell_infinities(field.value());
  }
}

boost::json::object fields_of(std::string_view line) {
  boost::json::value document = boost::json::parse(line);
  spell_infinities(document);
  return std::move(document.as_object());
}

}  // namespace

Event::Event(const AuditRecord& source, std::string unique_id)
    : record(source),
      id(std::move(unique_id)),
      fields(fields_of(source.line)),
      severity(severity_of(source)),
      now(std::chrono::floor<std::chrono::microseconds>(
          std::chrono::system_clock::now().time_since_epoch())) {}

std::string to_line(const boost::json::object& object) {
  std::string line;
  JsonLine writer(line);
  for (const auto& field : object) writer.json(field.key(), boost::json::serialize(field.value()));
  writer.close();
  return line += '\n';
}

std::optional<std::chrono::microseconds> since_1970(std::string_view time) {
  constexpr std::string_view kShape = "0000-00-00T00:00:00.000000Z";
  const auto fits = [](char got, char wanted) {
    return wanted == '0' ? got >= '0' && got <= '9' : got == wanted;
  };
  // Later years do not fit in 64 bits of nanoseconds.
  if (!std::ranges::equal(time, kShape, fits) || time < "1970" || time > "2200") return std::nullopt;
  const std::string text(time);
  std::tm parts{};
  const char* fraction = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  if (fraction == nullptr) return std::nullopt;
  return std::chrono::seconds(::timegm(&parts)) + std::chrono::microseconds(std::stoi(fraction));
}

int method_number(std::string_view method) {
  constexpr auto kMethods = std::to_array<std::string_view>(
      {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE", "PATCH"});
  const auto* found = std::ranges::find(kMethods, method);
  return found == kMethods.end() ? 0 : static_cast<int>(found - kMethods.begin()) + 1;
}

}  // namespace postern::exporting
