#include "evidence/log_reader.hpp"

#include <spdlog/spdlog.h>

#include "common/error.hpp"

namespace postern {
namespace {

// One line on standard error, if that is a terminal and the work takes a while.
class Progress {
 public:
  explicit Progress(const std::vector<std::string>& logs) {
    for (const std::string& log : logs) {
      std::error_code error;
      total_ += fs::file_size(log, error);
      sized_ = sized_ && !error;
    }
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) write_all(STDERR_FILENO, "\r\x1b[K");
  }

  void count_line(std::uint64_t bytes_so_far) {
    constexpr std::uint64_t kLinesPerStep = 20'000;
    if (++lines_ % kLinesPerStep != 0 || !is_terminal_) return;
    const std::string share =
        sized_ && total_ != 0
            ? fmt::format(", {}%", std::min<std::uint64_t>(100, bytes_so_far * 100 / total_))
            : "";
    write_all(STDERR_FILENO, fmt::format("\r\x1b[Kreading: {} lines{}\r", lines_, share));
    shown_ = true;
  }

 private:
  bool is_terminal_ = ::isatty(STDERR_FILENO) == 1;
  bool sized_ = true;
  bool shown_ = false;
  std::uint64_t total_ = 0;
  std::uint64_t lines_ = 0;
};

}  // namespace

bool SeenRecords::is_new(const AuditRecord& record) {
  if (record.chain.empty() || record.seq == 0) return true;
  auto& ranges = chains_[name_.assign(record.chain)];
  const auto later = ranges.upper_bound(record.seq);
  if (later != ranges.begin()) {
    std::uint64_t& last = std::prev(later)->second;
    if (record.seq <= last) return false;
    if (record.seq == last + 1) {
      last = record.seq;
      return true;
    }
  }
  ranges.emplace_hint(later, record.seq, record.seq);
  return true;
}

void scan_logs(const std::vector<std::string>& logs, const LineVisitor& visit) {
  Progress progress(logs);
  std::uint64_t bytes_before = 0;
  for (const std::string& log : logs) {
    // `audit.jsonl*` names this too.
    if (std::error_code error; log.ends_with(".runs") && fs::is_directory(log, error)) continue;
    LineReader lines(log);
    RecordParser parser;
    while (const auto line = lines.next()) {
      visit(lines, parser.parse(*line), parser);
      progress.count_line(bytes_before + lines.bytes_read());
    }
    bytes_before += lines.bytes_read();
  }
}

void read_logs(const std::vector<std::string>& logs, const RecordSink& sink) {
  using Found = RecordParser::Found;
  SeenRecords seen;
  std::map<Found, std::uint64_t> counts;
  std::string first_torn;
  scan_logs(logs, [&](const LineReader& lines, Found found, const RecordParser& parser) {
    if (++counts[found] == 1 && found == Found::torn)
      first_torn = fmt::format("{}:{}", lines.name(), lines.line_number());
    if (found == Found::record && seen.is_new(parser.record())) sink(parser.record());
  });
  if (counts[Found::record] == 0 && counts[Found::other] + counts[Found::torn] > 0)
    throw Error("no line of {} is an audit record", logs.size() == 1 ? logs[0] : "these files");
  if (counts[Found::torn] > 0)
    spdlog::warn("left out {} torn or damaged records, the first at {}", counts[Found::torn], first_torn);
}

}  // namespace postern
