#include "sdk/holder/evidence_collector.hpp"

#include "common/json_codec.hpp"
#include "sdk/driver/protocol.hpp"
#include "sdk/holder/json_path.hpp"

namespace postern::harness {

void add_problem(Evidence& evidence, std::string_view problem) {
  evidence.problem.append(evidence.problem.empty() ? "" : "; ").append(problem);
}

void EvidenceCollector::take(std::string_view bytes) {
  for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    take_line(partial_.append(bytes.substr(0, end + 1)));
    partial_.clear();
  }
  if (partial_.size() < kMaxAuditBytes) partial_ += bytes;
}

void EvidenceCollector::take_line(std::string_view line) {
  if (!line.starts_with('{') || line.find(uid_) == std::string_view::npos) return;
  boost::system::error_code error;
  const boost::json::value record = boost::json::parse(line, error);
  if (error || text_at(record, "/sandbox/uid") != uid_) return;

  if (evidence_.problem.empty() && evidence_.audit.size() + line.size() <= kMaxAuditBytes) {
    evidence_.audit += line;
  } else {
    evidence_.problem =
        fmt::format("only the first {} MiB of audit records are returned", kMaxAuditBytes >> 20U);
  }
  const std::string step = text_at(record, "/layer") + " " + text_at(record, "/action");
  has_start_ |= step == "lifecycle start";
  if (step == "credential mint") leases_.insert(text_at(record, "/lease"));
  if (step == "credential revoke" || step == "credential lease-left" || step == "credential lease-expired")
    is_stale_ |= leases_.erase(text_at(record, "/lease")) > 0;
  if (const auto* envelope = value_at(record, "/envelope");
      envelope != nullptr && step == "lifecycle run-record") {
    evidence_.run_record = boost::json::serialize(*envelope) + "\n";
    is_stale_ = false;
  }
}

}  // namespace postern::harness
