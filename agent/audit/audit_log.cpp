// What records say, and how they are chained. Getting them to their files is in audit_delivery.cpp.
#include "agent/audit/audit_log.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>

#include "agent/audit/json_line.hpp"
#include "agent/audit/run_book.hpp"
#include "common/error.hpp"
#include "common/policy/matcher.hpp"

namespace postern {
namespace {

constexpr std::size_t kLongestNameInFile = 100;

std::string run_record_name(const RunStory& story) {
  std::string name = story.namespace_name.empty() ? story.name : story.namespace_name + '_' + story.name;
  name.resize(std::min(name.size(), kLongestNameInFile));
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  std::string time = story.started;
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("{}-{}.dsse.json", time, name);
}

void count_flow(AuditTotals& totals, const FlowEvent& event) {
  if (event.action != Action::traffic) ++totals.flows[{event.layer, event.verdict, event.reason}];
  add_up(totals.bytes_out, event.bytes_out);
  add_up(totals.bytes_in, event.bytes_in);
  add_up(totals.tokens, event.tokens);
}

}  // namespace

FlowEvent as_recorded(FlowEvent event) {
  const Reason learnt = learnt_reason(event.rule);
  if (learnt == Reason::none) return event;
  event.rule = {};
  if (event.verdict == Verdict::allow) event.verdict = Verdict::would_deny;
  if (event.reason == Reason::allowed) event.reason = learnt;
  return event;
}

AuditLog::AuditLog(std::vector<Descriptor> files, std::string_view node, AuditOptions options)
    : node_(node), options_(std::move(options)) {
  for (Descriptor& file : files) add_sink(AuditSink(std::move(file)));
}

AuditLog::~AuditLog() {
  try {
    // A node that was dismantled has no room for them.
    runs_.reset();
    wants_checkpoint_ = true;
    flush();
  } catch (const std::exception& error) {
    spdlog::warn("{}", error.what());
  }
}

void AuditLog::keep_runs(const fs::path& directory) {
  runs_ = std::make_unique<RunBook>(
      directory, [this](const RunStory& story, const Tally& tally) { publish(story, tally); });
}

JsonLine AuditLog::begin(const Subject& subject, std::string_view time, std::string_view layer) {
  line_start_ = pending_.size();
  JsonLine line(pending_);
  line.text("time", time)
      .number("seq", chain_.head.seq + 1)
      .text("node", node_)
      .text("bootId", chain_.boot());
  if (subject.id != 0) {
    line.open("sandbox").number("id", subject.id).text("name", subject.name);
    line.text("namespace", subject.namespace_name)
        .text("uid", subject.uid)
        .text("runId", subject.run_id)
        .close();
  }
  if (!subject.policy_digest.empty())
    line.open("policy").text("name", subject.policy_name).text("digest", subject.policy_digest).close();
  line.text("layer", layer);
  return line;
}

JsonLine AuditLog::begin_own(std::string_view action) {
  JsonLine line = begin({}, format_time(std::chrono::system_clock::now()), "lifecycle");
  line.text("action", action);
  return line;
}

void AuditLog::link(JsonLine& line) {
  line.text("chain", chain_.id()).text("prev", chain_.head.hash.text()).close();
  end_line();
  if (chain_.head.seq - chain_.signed_seq >= kMostUnsigned) checkpoint();
}

void AuditLog::end_line() {
  chain_.head = {chain_.head.seq + 1, Digest::of(std::string_view(pending_).substr(line_start_))};
  pending_ += '\n';
}

// What is signed is the line without its last field, which is the signature. Through `prev`, that covers
// every record before it.
void AuditLog::checkpoint() {
  if (chain_.head.seq == chain_.signed_seq) return;
  wants_checkpoint_ = false;
  if (!options_.key) {
    chain_.signed_seq = chain_.head.seq;
    return;
  }
  JsonLine line = begin_own("checkpoint");
  line.text("keyId", options_.key->id()).text("chain", chain_.id()).text("prev", chain_.head.hash.text());
  line.text("signature", options_.key->sign(kCheckpointType, pending_.substr(line_start_) + '}')).close();
  end_line();
  chain_.signed_seq = chain_.head.seq;
  signed_at_ = std::chrono::steady_clock::now();
}

void AuditLog::write(const Subject& subject, const FlowEvent& reported) {
  const FlowEvent event = as_recorded(reported);
  if (observer_) observer_(subject, event);
  count_flow(totals_, event);
  if (runs_) runs_->take(subject.id, event);
  if (outlets_.empty()) return;
  link(begin(subject, format_time(event.time), layer_name(event.layer))
           .text("verdict", verdict_name(event.verdict))
           .text("action", action_name(event.action))
           .text("reason", reason_name(event.reason))
           .text("hint", reason_hint(event.reason))
           .text("detail", event.detail)
           .text("rule", event.rule)
           .text("host", event.host)
           .text("address", event.address ? event.address->text() : "")
           .number("port", event.port)
           .text("protocol", event.protocol)
           .flag("inbound", event.inbound)
           .flag("unchecked", event.unchecked)
           .text("method", event.method)
           .text("path", event.path)
           .number("status", event.status)
           .list("credentials", event.credentials)
           .text("model", event.model)
           .tokens(event.tokens)
           .number("bytesOut", event.bytes_out)
           .number("bytesIn", event.bytes_in)
           .number("durationMs", event.duration_ms)
           .number("pid", event.pid)
           .text("comm", event.comm));
}

void AuditLog::write(const Subject& subject, const Note& note) {
  add_up(totals_.notes[std::string(note.action)], std::max<std::uint64_t>(note.count, 1));
  const std::string time = format_time(std::chrono::system_clock::now());
  const std::uint64_t seq = chain_.head.seq + 1;
  if (!outlets_.empty()) {
    link(begin(subject, time, note.layer)
             .text("action", note.action)
             .text("detail", note.detail)
             .list("credentials", note.credential)
             .text("lease", note.lease)
             .number("count", note.count)
             .json("resolvedPolicy", note.resolved_policy));
  }
  if (runs_) runs_->take(subject, note, time, seq);
}

void AuditLog::publish(const RunStory& story, const Tally& tally) {
  if (outlets_.empty()) return;
  const std::string envelope =
      seal_statement(run_statement(story, tally, node_, chain_), options_.key ? &*options_.key : nullptr);
  std::string detail;
  if (!options_.run_record_prefix.empty()) {
    const fs::path file = options_.run_record_prefix + run_record_name(story);
    try {
      replace_evidence_file(file, envelope + '\n', options_.readers);
      detail = file;
    } catch (const Error& error) {
      detail = upkeep_failure_ = error.what();
      ++totals_.notes["run-record-unwritten"];
    }
  }
  const Subject subject{.id = story.id,
                        .name = story.name,
                        .run_id = story.run_id,
                        .namespace_name = story.namespace_name,
                        .uid = story.uid};
  link(begin(subject, format_time(std::chrono::system_clock::now()), "lifecycle")
           .text("action", "run-record")
           .text("detail", detail)
           .json("envelope", envelope));
  wants_checkpoint_ = true;
}

}  // namespace postern
