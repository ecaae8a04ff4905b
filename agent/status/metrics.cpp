#include "agent/status/metrics.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "common/reason.hpp"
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

struct Series {
  const char* name;
  const char* label;  // empty if it has none
  const char* help;
};

// A series that the manager does not send is left out.
constexpr std::array<Series, 12> kSeries{{
    {"sandboxes", "state", "Sandboxes on this node."},
    {"sandboxes_unhealthy", "", "Sandboxes with a problem, or a risk that was not accepted."},
    {"flow_bytes_total", "direction", "Recorded bytes, as sandboxes sent and received them."},
    {"model_tokens_total", "kind", "Tokens that providers reported under rules with a model guard."},
    {"actions_total", "action",
     "Lifecycle and credential records, but not the log's own; for events-dropped and flows-cut, their "
     "counts."},
    {"audit_records_lost_total", "", "Records that a destination of the audit log did not take."},
    {"audit_failing", "", "Whether the audit log cannot be written."},
    {"audit_signed", "", "Whether the audit log has a signing key."},
    {"leases_unrevoked", "", "Minted keys whose revocation has failed so far."},
    {"republish_overdue_pods", "", "Pods whose Secret the kubelet has stopped sending."},
    {"api_watch_up", "resource", "Whether changes arrive from the API server."},
    {"events_dropped_total", "", "Events that never reached the API server."},
}};

// A series that first appears with its first event shows no increase, so those that alerts read start at
// zero.
void add_flows(Families& families, const std::vector<request::FlowCount>& counts) {
  std::map<std::pair<std::string, std::string>, std::uint64_t> flows;
  std::map<std::string, std::uint64_t> denials{{"metadata-address", 0}, {"secret-in-reply", 0}};
  std::map<std::string, std::uint64_t> failures;
  for (const char* layer : {"kernel", "dns", "tls", "tcp", "http"}) {
    for (const char* verdict : {"allow", "deny", "would-deny"}) flows[{layer, verdict}] = 0;
  }
  for (const auto& [layer, verdict, reason, count] : counts) {
    flows[{layer, verdict}] += count;
    if (verdict == "deny") denials[reason] += count;
    if (verdict == "allow" && reason != reason_name(Reason::allowed) &&
        reason != reason_name(Reason::unchecked_address))
      failures[reason] += count;
  }
  families.open("flows_total", "Recorded lookups, connections and requests.");
  for (const auto& [key, count] : flows) families.add(count, {{"layer", key.first}, {"verdict", key.second}});
  families.open("denials_total", "Recorded denials.");
  for (const auto& [reason, count] : denials) families.add(count, {{"reason", reason}});
  families.open("flow_failures_total", "Allowed flows that did not complete.");
  for (const auto& [reason, count] : failures) families.add(count, {{"reason", reason}});
}

void add_coverage(Families& families, const kubernetes::Coverage& coverage) {
  using kubernetes::Cover;
  families.open("coverage_pods", "Pods that should be sandboxes, by what the kernel enforces on them.");
  for (const Cover state : {Cover::enforced, Cover::closed, Cover::pending, Cover::gap}) {
    families.add(
        static_cast<std::uint64_t>(std::ranges::count(coverage.pods, state, &kubernetes::PodCoverage::state)),
        {{"state", std::string(cover_name(state))}});
  }
  families.open("coverage_gaps", "Pods that should be sandboxes, and are not held.").add(coverage.gaps);
  families.open("coverage_gap", "One for each of those pods.");
  for (const kubernetes::PodCoverage& pod : coverage.pods) {
    if (pod.state == Cover::gap) families.add(1, {{"namespace", pod.space}, {"pod", pod.name}});
  }
}

}  // namespace

std::string prometheus_text(request::Metrics metrics) {
  for (const char* action : {"start", "end", "repair", "worker-restart", "mint", "mint-failed", "revoke",
                             "revoke-failed", "events-dropped"})
    metrics.series["actions_total"].emplace(action, 0);
  Families families;
  families.open("build_info", "The agent's version.").add(1, {{"version", std::string(kVersion)}});
  add_flows(families, metrics.flows);
  for (const auto& [name, label, help] : kSeries) {
    if (!metrics.series.contains(name)) continue;
    families.open(name, help);
    for (const auto& [value, count] : metrics.series.at(name))
      families.add(count, *label == '\0' ? Families::Labels() : Families::Labels{{label, value}});
  }
  if (metrics.coverage) add_coverage(families, *metrics.coverage);
  return families.text();
}

}  // namespace postern
