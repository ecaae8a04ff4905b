#include "agent/control/metrics.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "agent/core/audit/json_line.hpp"
#include "agent/core/lifecycle/node.hpp"
#include "common/version.hpp"

namespace postern {
namespace {

class Families {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  Families& open(const std::string& name, const char* help) {
    const auto type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    families_.push_back({"postern_" + name, help, type, {}});
    return *this;
  }
  Families& add(std::uint64_t value, Labels labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    return *this;
  }
  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void add_sandboxes(Families& families, const Node& node) {
  std::map<std::string, std::uint64_t> states{{"closed", 0}, {"enforcing", 0}, {"learning", 0}};
  std::uint64_t unhealthy = 0;
  for (const auto& [id, sandbox] : node.sandboxes()) {
    const SandboxStatus status = sandbox->status();
    ++states[status.phase != Phase::serving ? "closed" : status.learning ? "learning" : "enforcing"];
    unhealthy += status.healthy ? 0 : 1;
  }
  families.open("sandboxes", "Sandboxes on this node.");
  for (const auto& [state, count] : states) families.add(count, {{"state", state}});
  families.open("sandboxes_unhealthy", "Sandboxes with a problem, or a risk that was not accepted.")
      .add(unhealthy);
}

// A series that first appears with its first event shows no increase, so those that alerts read start at
// zero.
void add_records(Families& families, const AuditTotals& totals) {
  std::map<std::pair<Layer, Verdict>, std::uint64_t> flows;
  std::map<std::string, std::uint64_t> denials{{"metadata-address", 0}, {"secret-in-reply", 0}};
  std::map<std::string, std::uint64_t> failures;
  for (const Layer layer : {Layer::kernel, Layer::dns, Layer::tls, Layer::tcp, Layer::http}) {
    for (const Verdict verdict : {Verdict::allow, Verdict::deny, Verdict::would_deny})
      flows[{layer, verdict}] = 0;
  }
  for (const auto& [key, count] : totals.flows) {
    const auto& [layer, verdict, reason] = key;
    flows[{layer, verdict}] += count;
    if (verdict == Verdict::deny) denials[reason_name(reason)] += count;
    if (verdict == Verdict::allow && reason != Reason::allowed && reason != Reason::unchecked_address)
      failures[reason_name(reason)] += count;
  }
  families.open("flows_total", "Recorded lookups, connections and requests.");
  for (const auto& [key, count] : flows)
    families.add(count, {{"layer", std::string(layer_name(key.first))},
                         {"verdict", std::string(verdict_name(key.second))}});
  families.open("denials_total", "Recorded denials.");
  for (const auto& [reason, count] : denials) families.add(count, {{"reason", reason}});
  families.open("flow_failures_total", "Allowed flows that did not complete.");
  for (const auto& [reason, count] : failures) families.add(count, {{"reason", reason}});
  families.open("flow_bytes_total", "Recorded bytes, as sandboxes sent and received them.");
  families.add(totals.bytes_out, {{"direction", "out"}}).add(totals.bytes_in, {{"direction", "in"}});
  families.open("model_tokens_total", "Tokens that providers reported under rules with a model guard.");
  families.add(totals.tokens.input, {{"kind", "input"}}).add(totals.tokens.output, {{"kind", "output"}});
  families.add(totals.tokens.cache_read, {{"kind", "cache-read"}})
      .add(totals.tokens.cache_write, {{"kind", "cache-write"}});

  auto notes = totals.notes;
  for (const char* action : {"start", "end", "repair", "worker-restart", "mint", "mint-failed", "revoke",
                             "revoke-failed", "events-dropped"})
    notes.emplace(action, 0);
  families.open("actions_total",
                "Lifecycle and credential records, but not the log's own; for events-dropped and flows-cut, "
                "their counts.");
  for (const auto& [action, count] : notes) families.add(count, {{"action", action}});
  families.open("audit_records_lost_total", "Records that a destination of the audit log did not take.")
      .add(totals.records_lost);
}

}  // namespace

const std::string& NodeMetrics::text() {
  if (!text_.empty() && std::chrono::steady_clock::now() - made_ < std::chrono::seconds(1)) return text_;
  Families families;
  families.open("build_info", "The agent's version.").add(1, {{"version", std::string(kVersion)}});
  add_sandboxes(families, node_);
  add_records(families, node_.audit().totals());
  families.open("audit_failing", "Whether the audit log cannot be written.")
      .add(node_.audit().failure().empty() ? 0 : 1);
  families.open("audit_signed", "Whether the audit log has a signing key.")
      .add(node_.audit().is_signed() ? 1 : 0);
  families.open("leases_unrevoked", "Minted keys whose revocation has failed so far.")
      .add(node_.ledger().problems().size());
  text_ = families.text();
  made_ = std::chrono::steady_clock::now();
  return text_;
}

}  // namespace postern
