#include "cli/flow_output.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <span>

#include "agent/manager/audit/json_line.hpp"
#include "agent/manager/audit/tally.hpp"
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

JsonLine begin_row(std::string& text, const auto& row) {
  JsonLine json(text);
  json.text("node", row.node).open("sandbox").number("id", row.sandbox_id).text("name", row.sandbox);
  return json.text("namespace", row.namespace_name).text("runId", row.run_id).close();
}

void end_row(JsonLine& json, const auto& row) {
  json.json("bytesOut", std::to_string(row.bytes_out)).json("bytesIn", std::to_string(row.bytes_in));
  json.text("first", row.first).text("last", row.last).close();
}

std::string row_json(const FlowRow& row) {
  std::string text;
  JsonLine json = begin_row(text, row);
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
  end_row(json, row);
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
  for (const std::string_view word : {record.fingerprint, record.user, record.program}) {
    if (!word.empty()) words.emplace_back(word);
  }
  if (record.count != 0) words.push_back(std::to_string(record.count));
  if (!record.detail.empty()) words.emplace_back(record.detail);
  return fmt::format("{}", fmt::join(words, " "));
}

std::string run_json(const RunRow& row) {
  std::string text;
  JsonLine json = begin_row(text, row);
  json.text("user", row.user).text("program", row.program).open_list("keys");
  for (const std::string& key : row.keys) json.text({}, key);
  json.close_list().json("allowed", std::to_string(row.allowed)).json("denied", std::to_string(row.denied));
  end_row(json.json("wouldDeny", std::to_string(row.would_deny)), row);
  return text;
}

void print_json_list(const auto& rows, const auto& json_of) {
  std::string_view separator;
  fmt::print("[");
  for (const auto& row : rows)
    fmt::print("{}\n{}", std::exchange(separator, ","), json_for_terminal(json_of(row)));
  fmt::print("\n]\n");
}

std::string second_of(const std::string& time) {
  return time.substr(0, 19) + 'Z';
}

// A table, with what its Markdown form says above and below it.
struct Sheet {
  std::vector<std::vector<std::string>> lines;
  std::uint64_t allowed = 0, denied = 0, would_deny = 0, bytes_out = 0, bytes_in = 0;
  std::vector<std::string> warnings;
};

// In a code span, nothing is a link, an image, a mention or HTML. Only a backtick, a bar or a line end could
// leave the span.
std::string markdown_cell(std::string_view text) {
  std::string span = "`";
  for (const char c : for_terminal(cell(text)))
    span += c == '`' ? "\\x60" : c == '|' ? "\\x7c" : std::string{c};
  return span + '`';
}

void print_markdown(const Sheet& sheet) {
  // GitHub drops a step's summary that is over 1 MiB.
  constexpr std::size_t kMaxRows = 200;
  fmt::print("### postern: {} allowed, {} denied{}, {} sent, {} received\n\n", sheet.allowed, sheet.denied,
             sheet.would_deny == 0 ? "" : fmt::format(", {} would be denied", sheet.would_deny),
             size_text(sheet.bytes_out), size_text(sheet.bytes_in));
  for (const std::string& warning : sheet.warnings) fmt::print("**Warning:** {}.\n\n", warning);
  const std::size_t rows = sheet.lines.size() - 1;
  if (rows == 0) return;
  fmt::print("| {} |\n|", fmt::join(sheet.lines[0], " | "));
  for (std::size_t column = 0; column < sheet.lines[0].size(); ++column) fmt::print("---|");
  for (const auto& line : std::span(sheet.lines).subspan(1, std::min(rows, kMaxRows))) {
    fmt::print("\n|");
    for (const std::string& text : line) fmt::print(" {} |", markdown_cell(text));
  }
  fmt::print("\n\n");
  if (rows > kMaxRows) fmt::print("{} more rows are in the totals, and are not shown.\n\n", rows - kMaxRows);
}

void print_sheet(Sheet sheet, std::uint64_t lost, FlowListing::Format format) {
  if (lost > 0)
    sheet.warnings.push_back(fmt::format("the log says that {} events or records were lost", lost));
  if (format == FlowListing::Format::table) print_table(sheet.lines);
  if (format == FlowListing::Format::markdown) print_markdown(sheet);
  std::fflush(stdout);
  for (const std::string& warning : sheet.warnings) spdlog::warn("{}", warning);
}

}  // namespace

void print_flows(const FlowTable& table, const FlowListing& listing) {
  Sheet sheet{{{"SANDBOX", "PROCESS", "DESTINATION", "VERDICT", "RULE", "CREDENTIAL", "COUNT", "OUT", "IN",
                "LAST", "REASON"}}};
  std::vector<const FlowRow*> rows = table.rows();
  std::erase_if(rows, [&](const FlowRow* row) { return row->bytes_out < listing.min_sent; });
  if (listing.format == FlowListing::Format::json)
    print_json_list(std::exchange(rows, {}), [](const FlowRow* row) { return row_json(*row); });
  const bool has_operations =
      std::ranges::any_of(rows, [](const FlowRow* row) { return !row->operations.empty(); });
  if (has_operations) sheet.lines[0].emplace_back("OPERATIONS");
  for (const FlowRow* row : rows) {
    sheet.lines.push_back({row->label, cell(row->process), cell(row->peer),
                           cell(verdict_text(row->verdict, row->failed)), cell(row->rule),
                           cell(row->credentials), std::to_string(row->count), size_text(row->bytes_out),
                           size_text(row->bytes_in), second_of(row->last), cell(reason_text(*row))});
    if (has_operations) sheet.lines.back().push_back(cell(row->operations));
    add_up(row->verdict == "allow"  ? sheet.allowed
           : row->verdict == "deny" ? sheet.denied
                                    : sheet.would_deny,
           row->count);
    add_up(sheet.bytes_out, row->bytes_out), add_up(sheet.bytes_in, row->bytes_in);
  }
  if (table.folded() > 0) {
    sheet.warnings.push_back(
        fmt::format("{} records are folded into \"(others)\": a filter shows them", table.folded()));
  }
  print_sheet(std::move(sheet), table.lost(), listing.format);
}

void print_runs(std::vector<RunRow> runs, std::uint64_t lost, const FlowListing& listing) {
  Sheet sheet{{{"SANDBOX", "RUN", "USER", "PROGRAM", "ALLOWED", "DENIED", "WOULD-DENY", "OUT", "IN", "FIRST",
                "KEYS"}}};
  std::erase_if(runs, [&](const RunRow& row) { return row.bytes_out < listing.min_sent; });
  if (listing.format == FlowListing::Format::json) print_json_list(std::exchange(runs, {}), run_json);
  for (const RunRow& row : runs) {
    sheet.lines.push_back({row.label, cell(row.run_id), cell(row.user), cell(row.program),
                           std::to_string(row.allowed), std::to_string(row.denied),
                           std::to_string(row.would_deny), size_text(row.bytes_out), size_text(row.bytes_in),
                           second_of(row.first), cell(fmt::format("{}", fmt::join(row.keys, ",")))});
    add_up(sheet.allowed, row.allowed), add_up(sheet.denied, row.denied);
    add_up(sheet.would_deny, row.would_deny);
    add_up(sheet.bytes_out, row.bytes_out), add_up(sheet.bytes_in, row.bytes_in);
  }
  print_sheet(std::move(sheet), lost, listing.format);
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
