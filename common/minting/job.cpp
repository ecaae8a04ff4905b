#include "common/minting/job_json.hpp"

namespace postern {

void json_fields(Job& job, auto& visit) {
  visit("version", job.version), visit("operation", job.operation), visit("lease", job.lease);
  visit("source", job.source), visit("grant", job.grant);
}

void json_fields(JobReport& report, auto& visit) {
  visit("succeeded", report.succeeded), visit("failure", report.failure);
  visit("retryAfter", report.retry.seconds), visit("unanswered", report.unanswered);
  visit("absent", report.absent), visit("grant", report.grant);
  visit("rateLimited", report.retry.rate_limited, Presence::added);
}

std::chrono::seconds timeout_of(const Source& source) {
  std::uint32_t seconds = 15;
  const boost::json::value block = parse_json(source.provider);
  if (const auto* given = block.is_object() ? block.get_object().if_contains("timeout") : nullptr)
    from_json(*given, "timeout", seconds);
  return std::chrono::seconds(seconds);
}

Secret encode(const Job& job) {
  return encode_secret_json(job);
}

Job decode_job(std::string_view text) {
  Job job = decode_json<Job>(text);
  if (job.version != kJobVersion)
    throw Error("postern-minter reads jobs of version {}, not {}: restart postern", kJobVersion, job.version);
  return job;
}

Secret encode(const JobReport& report) {
  return encode_secret_json(report);
}

JobReport decode_last_report(std::string_view lines) {
  const std::size_t end = lines.rfind('\n');
  if (end == std::string_view::npos) return {};
  lines = lines.substr(0, end);
  return decode_json<JobReport>(lines.substr(lines.rfind('\n') + 1));
}

}  // namespace postern
