#include "evidence/export/exporter.hpp"

#include <boost/json/parse.hpp>

#include "agent/manager/audit/json_line.hpp"
#include "common/sha256.hpp"
#include "common/words.hpp"
#include "evidence/export/event.hpp"

namespace postern::exporting {
namespace {

// Each `run` has a chain. Past this many, the state forgets those that the logs no longer hold.
constexpr std::size_t kMaxIdleChains = 4096;

// Stands in for the chain of a line that has none.
std::string name_of_line(std::string_view line, std::uint64_t number) {
  return "line-" + sha256_hex(fmt::format("{} {}", number, line)).substr(0, 32);
}

}  // namespace

void Exporter::resume(std::string_view state) {
  std::string format;
  try {
    const boost::json::value saved = boost::json::parse(state);
    format = saved.at("format").as_string();
    for (const auto& chain : saved.at("chains").as_object()) {
      const std::string name(chain.key());
      notes_[name] = {.checked = chain.value().at("checked").to_number<std::uint64_t>(), .was_saved = true};
      SeenRecords::Ranges& ranges = seen_.ranges_of(name);
      for (const boost::json::value& range : chain.value().at("exported").as_array()) {
        const auto first = range.at(0).to_number<std::uint64_t>();
        const auto last = range.at(1).to_number<std::uint64_t>();
        if (first > last || first <= (ranges.empty() ? 0 : ranges.rbegin()->second))
          throw Error("out of order");
        ranges.emplace(first, last);
      }
    }
  } catch (const std::exception&) {
    throw Error("it is damaged, or is no export's state: name a new file to export everything again");
  }
  if (format != format_name())
    throw Error("it belongs to --format {}: give each format its own", quote(format));
  awaits_known_chain_ = !notes_.empty();
}

std::string Exporter::state() const {
  boost::json::object chains;
  for (const auto& [name, notes] : notes_) {
    if (!notes.is_in_logs && notes_.size() > kMaxIdleChains && has_read_all_) continue;
    boost::json::object& chain = chains[name].emplace_object();
    chain["checked"] = notes.checked;
    boost::json::array& exported = chain["exported"].emplace_array();
    for (const auto& [first, last] : seen_.ranges_of(name))
      exported.emplace_back(boost::json::array{first, last});
  }
  boost::json::object saved;
  saved["format"] = format_name();
  saved["chains"] = std::move(chains);
  return to_line(saved);
}

bool Exporter::is_new(std::string_view chain, std::uint64_t seq) {
  auto known = notes_.find(chain);
  if (known == notes_.end()) known = notes_.emplace(chain, ChainNotes{}).first;
  if (known->second.was_saved) awaits_known_chain_ = false;
  known->second.is_in_logs = has_records_ = true;
  return seen_.is_new({.chain = chain, .seq = seq});
}

void Exporter::add(std::string_view line, std::uint64_t line_number, RecordParser::Found found,
                   const RecordParser& parser) {
  const bool is_torn = found == RecordParser::Found::torn;
  if (!is_torn && found != RecordParser::Found::record) return;
  const AuditRecord& record = parser.record();
  if (!is_torn && !record.chain.empty() && record.seq != 0) {
    if (is_new(record.chain, record.seq)) write(record, fmt::format("{}:{}", record.chain, record.seq));
  } else if (std::string name = name_of_line(line, line_number); is_new(name, 1)) {
    is_torn ? write_finding("torn-line", line, std::move(name)) : write(record, std::move(name));
  }
}

void Exporter::report_gaps() {
  has_read_all_ = true;
  if (has_records_ && std::exchange(awaits_known_chain_, false)) {
    write_finding("logs-replaced", "the logs hold no chain of the last export, so records may be missing",
                  "replaced-" + sha256_hex(state()).substr(0, 32));
  }
  for (auto& [name, notes] : notes_) {
    std::uint64_t before = 0;
    for (const auto& [first, last] : seen_.ranges_of(name)) {
      if (first > notes.checked && first - 1 > before) {
        write_finding(
            "records-missing",
            fmt::format("records {} to {} of chain {} are not in the logs", before + 1, first - 1, name),
            fmt::format("{}:{}-{}", name, before + 1, first - 1), first - 1 - before);
      }
      before = last;
    }
    notes.checked = before;
  }
}

void Exporter::write(const AuditRecord& record, std::string id) {
  const Event event(record, std::move(id));
  output_(to_line(format_ == Format::ocsf ? to_ocsf(event) : to_otlp(event)));
}

void Exporter::write_finding(std::string_view action, std::string_view detail, std::string id,
                             std::uint64_t count) {
  const std::string time = format_time(std::chrono::system_clock::now());
  std::string line;
  JsonLine writer(line);
  writer.text("time", time).text("layer", "export").text("action", action);
  writer.text("detail", detail).number("count", count).close();
  write({.line = line, .time = time, .layer = "export", .action = action}, std::move(id));
}

}  // namespace postern::exporting
