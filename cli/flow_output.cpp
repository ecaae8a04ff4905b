#include "cli/flow_output.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/core/audit/json_line.hpp"
#include "cli/output.hpp"
#include "common/terminal_text.hpp"

namespace postern {
namespace {

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view unit = "KMGTPE";
  for (; amount >= 1024; unit.remove_prefix(1)) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, unit[0]);
}

// One sandbox's long text must not widen everybody's column.
std::string cell(std::string_view text) {
  constexpr std::size_t kWidest = 64;
  if (text.empty()) return "-";
  if (text.size() <= kWidest) return std::string(text);
  return fmt::format("{}...{}", text.substr(0, 20), text.substr(text.size() - (kWidest - 23)));
}

std::string verdict_text(std::string_view verdict, bool failed) {
  return fmt::format("{}{}", verdict, failed ? "/failed" : "");
}

std::string reason_text(const FlowRow& row) {
  if (row.failed && row.unchecked) return row.reason + ",unchecked-address";
  return row.reason == "allowed" ? "" : row.reason;
}

std::string row_json(const FlowRow& row) {
  std::string text;
  JsonLine json(text);
  json.text("node", row.node).open("sandbox").number("id", row.sandbox_id).text("name", row.sandbox);
  json.text("namespace", row.namespace_name).text("runId", row.run_id).close();
  json.text("comm", row.process)
      .number("pid", row.pid)
      .text("destination", row.destination)
      .text("host", row.host);
  json.text("address", row.address).number("port", row.port).text("protocol", row.protocol);
  json.flag("inbound", row.inbound)
      .text("verdict", row.verdict)
      .flag("failed", row.failed)
      .text("reason", row.reason)
      .flag("unchecked", row.unchecked)
      .text("rule", row.rule);
  json.list("credentials", row.credentials)
      .list("operations", row.operations)
      .json("count", std::to_string(row.count));
  json.json("bytesOut", std::to_string(row.bytes_out)).json("bytesIn", std::to_string(row.bytes_in));
  json.text("first", row.first).text("last", row.last).close();
  return text;
}

std::string flow_words(const AuditRecord& record) {
  std::vector<std::string> words;
  if (!record.method.empty()) words.emplace_back(record.method);
  if (record.layer == "dns") words.emplace_back("lookup");
  words.push_back(record.peer() + std::string(record.path));
  words.insert(words.end(), record.operations.begin(), record.operations.end());
  if (record.status != 0) words.push_back(std::to_string(record.status));
  if (record.reason != "allowed") words.push_back(fmt::format("({})", record.reason));
  if (record.count > 1) words.push_back(fmt::format("{} times", record.count));
  if (!record.rule.empty()) words.push_back(fmt::format("rule={}", record.rule));
  if (!record.credentials.empty())
    words.push_back(fmt::format("credential={}", fmt::join(record.credentials, ",")));
  if (record.bytes_out != 0 || record.bytes_in != 0)
    words.push_back(fmt::format("{} out, {} in", size_text(record.bytes_out), size_text(record.bytes_in)));
  if (!record.comm.empty())
    words.push_back(record.pid == 0 ? std::string(record.comm)
                                    : fmt::format("{}[{}]", record.comm, record.pid));
  return fmt::format("{}", fmt::join(words, " "));
}

std::string note_words(const AuditRecord& record) {
  std::vector<std::string> words(record.credentials.begin(), record.credentials.end());
  if (record.count != 0) words.push_back(std::to_string(record.count));
  if (!record.detail.empty()) words.emplace_back(record.detail);
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

void print_flows(const FlowTable& table, bool json) {
  std::vector<std::vector<std::string>> lines{{"SANDBOX", "PROCESS", "DESTINATION", "VERDICT", "RULE",
                                               "CREDENTIAL", "COUNT", "OUT", "IN", "LAST", "REASON"}};
  std::string_view separator;
  if (json) fmt::print("[");
  const std::vector<const FlowRow*> rows = table.rows();
  const bool has_operations =
      std::ranges::any_of(rows, [](const FlowRow* row) { return !row->operations.empty(); });
  if (has_operations) lines[0].emplace_back("OPERATIONS");
  for (const FlowRow* row : rows) {
    if (json) {
      fmt::print("{}\n{}", std::exchange(separator, ","), json_for_terminal(row_json(*row)));
      continue;
    }
    lines.push_back({row->label, cell(row->process), cell(row->peer),
                     cell(verdict_text(row->verdict, row->failed)), cell(row->rule), cell(row->credentials),
                     std::to_string(row->count), size_text(row->bytes_out), size_text(row->bytes_in),
                     row->last.substr(0, 19) + 'Z', cell(reason_text(*row))});
    if (has_operations) lines.back().push_back(cell(row->operations));
  }
  json ? fmt::print("\n]\n") : print_table(lines);
  std::fflush(stdout);
  if (table.folded() > 0)
    spdlog::warn("{} records are folded into \"(others)\": a filter shows them", table.folded());
  if (table.lost() > 0) spdlog::warn("the log says that {} events or records were lost", table.lost());
}

void print_record(const AuditRecord& record, bool json, bool colour) {
  if (json) return print_json(record.line);
  const char* style = "\x1b[2m";
  if (record.verdict == "allow") style = record.has_failed() ? "\x1b[35m" : "\x1b[32m";
  if (record.verdict == "would-deny") style = "\x1b[33m";
  if (record.verdict == "deny") style = "\x1b[1;31m";
  fmt::print(
      "{}  {}{:<12}{}  {:<20}  {}\n",
      for_terminal(record.time.substr(std::min<std::size_t>(11, record.time.size()), 12)),
      colour ? style : "",
      for_terminal(verdict_text(record.is_flow() ? record.verdict : record.action, record.has_failed())),
      colour ? "\x1b[0m" : "",
      for_terminal(record.sandbox_id == 0 ? std::string(record.node) : record.sandbox_label()),
      for_terminal(record.is_flow() ? flow_words(record) : note_words(record)));
}

}  // namespace postern
