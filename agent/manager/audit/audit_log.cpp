// What records say, and how they are chained. Getting them to their files is in audit_delivery.cpp, and run
// records are in audit_runs.cpp.
#include "agent/manager/audit/audit_log.hpp"

#include <openssl/hmac.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/manager/audit/json_line.hpp"
#include "agent/manager/audit/run_book.hpp"
#include "common/error.hpp"
#include "common/policy/connection_matcher.hpp"
#include "common/sha256.hpp"

namespace postern {
namespace {

void count_flow(AuditTotals& totals, const FlowEvent& event) {
  if (event.action != Action::traffic) ++totals.flows[{event.layer, event.verdict, event.reason}];
  add_up(totals.bytes_out, event.bytes_out);
  add_up(totals.bytes_in, event.bytes_in);
  add_up(totals.tokens, event.tokens);
}

std::string hmac(std::string_view key, std::string_view text) {
  std::string digest(32, '\0');
  if (::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(),
             reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr)
    throw Error("cannot compute an HMAC");
  return digest;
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
    if (!is_finished_) finish();
  } catch (const std::exception& error) {
    spdlog::warn("{}", error.what());
  }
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
  if (chain_.head.seq - chain_.signed_seq >= kMaxUnsigned) checkpoint();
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

void AuditLog::unsettle(std::uint64_t sandbox, std::uint64_t events) {
  add_up(unflushed_events_, events);
  chain_.unsettled_sandbox = sandbox;
  chain_.unsettled_events = unflushed_events_;
}

void AuditLog::count(const Subject& subject, const FlowEvent& event) {
  if (observer_) observer_(subject, event);
  count_flow(totals_, event);
  if (runs_) runs_->take(subject.id, event);
  unsettle(subject.id, 1);
}

std::size_t AuditLog::write(const Subject& subject, const FlowEvent& reported) {
  const FlowEvent event = as_recorded(reported);
  count(subject, event);
  return write_flow(subject, event, 0, {});
}

std::size_t AuditLog::write_sum(const Subject& subject, const FlowEvent& sum, std::uint64_t flows,
                                std::chrono::system_clock::time_point since) {
  unsettle(subject.id, std::max<std::uint64_t>(flows, 1));
  return write_flow(subject, sum, flows, format_time(since));
}

std::size_t AuditLog::write_flow(const Subject& subject, const FlowEvent& event, std::uint64_t flows,
                                 std::string_view since) {
  if (outlets_.empty() && !options_.keep_recent) return 0;
  const std::size_t before = pending_.size();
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
           .list("operations", event.operations)
           .number("status", event.status)
           .list("credentials", event.credentials)
           .text("model", event.model)
           .tokens(event.tokens)
           .number("bytesOut", event.bytes_out)
           .number("bytesIn", event.bytes_in)
           .number("durationMs", event.duration_ms)
           .number("pid", event.pid)
           .text("comm", event.comm)
           .number("count", flows)
           .text("since", since));
  return pending_.size() - before;
}

// Each namespace has a key of its own. Otherwise a tenant could test a guess at another tenant's secret by
// starting a pod with it. The first part names that key, so that a new key is not taken for a rotation.
std::string AuditLog::fingerprint(const Subject& subject, const Secret& secret) const {
  if (options_.fingerprint_key.empty()) return "unavailable";
  const std::string key = hmac(options_.fingerprint_key.reveal(), "namespace:" + subject.namespace_name);
  return fmt::format("{:.8}:{:.16}", sha256_hex(key), to_hex(hmac(key, secret.reveal())));
}

std::size_t AuditLog::write(const Subject& subject, const Note& note) {
  const std::size_t before = pending_.size();
  add_up(totals_.notes[std::string(note.action)], std::max<std::uint64_t>(note.count, 1));
  const std::string time = format_time(std::chrono::system_clock::now());
  const std::uint64_t seq = chain_.head.seq + 1;
  if (!outlets_.empty() || options_.keep_recent) {
    JsonLine line = begin(subject, time, note.layer);
    line.text("action", note.action).text("detail", note.detail).list("credentials", note.credential);
    line.text("user", note.user).text("program", note.program);
    if (note.action == "start") line.json("arguments", options_.arguments);
    line.text("fingerprint", note.fingerprint).list("rootFingerprints", note.root_fingerprints);
    line.text("lease", note.lease).number("count", note.count).json("resolvedPolicy", note.resolved_policy);
    if (note.grant != nullptr) write_grant(line.open("grant"), *note.grant).close();
    link(line);
  }
  if (runs_) runs_->take(subject, note, time, seq);
  return pending_.size() - before;
}

}  // namespace postern
