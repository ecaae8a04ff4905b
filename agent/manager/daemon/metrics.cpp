#include "agent/manager/daemon/metrics.hpp"

#include "agent/manager/audit/json_line.hpp"

namespace postern {
namespace {

void count_sandboxes(request::Metrics& metrics, const Node& node) {
  auto& states = metrics.series["sandboxes"] = {{"closed", 0}, {"enforcing", 0}, {"learning", 0}};
  std::uint64_t& unhealthy = metrics.series["sandboxes_unhealthy"][""];
  for (const auto& [id, sandbox] : node.sandboxes()) {
    const SandboxStatus status = sandbox->status();
    ++states[status.phase != Phase::serving ? "closed" : status.learning ? "learning" : "enforcing"];
    unhealthy += status.healthy ? 0 : 1;
  }
}

void count_records(request::Metrics& metrics, const AuditLog& audit) {
  const AuditTotals& totals = audit.totals();
  for (const auto& [key, count] : totals.flows) {
    const auto& [layer, verdict, reason] = key;
    metrics.flows.push_back(
        {std::string(layer_name(layer)), std::string(verdict_name(verdict)), reason_name(reason), count});
  }
  auto& series = metrics.series;
  series["flow_bytes_total"] = {{"out", totals.bytes_out}, {"in", totals.bytes_in}};
  series["model_tokens_total"] = {{"input", totals.tokens.input},
                                  {"output", totals.tokens.output},
                                  {"cache-read", totals.tokens.cache_read},
                                  {"cache-write", totals.tokens.cache_write}};
  series["actions_total"] = {totals.notes.begin(), totals.notes.end()};
  series["audit_records_lost_total"][""] = totals.records_lost;
  series["audit_failing"][""] = audit.failure().empty() ? 0 : 1;
  series["audit_signed"][""] = audit.is_signed() ? 1 : 0;
}

void count_pods(request::Metrics& metrics, kubernetes::Cluster& cluster) {
  metrics.coverage = cluster.coverage();
  metrics.series["republish_overdue_pods"][""] = cluster.driver().overdue();
  for (const auto& [resource, trouble] : cluster.view().troubles)
    metrics.series["api_watch_up"][resource] = trouble.empty() ? 1 : 0;
  metrics.series["events_dropped_total"][""] = cluster.events().dropped();
}

}  // namespace

const request::Metrics& MetricsCache::get(Node& node, kubernetes::Cluster* cluster) {
  if (counted_ && std::chrono::steady_clock::now() - *counted_ < std::chrono::seconds(1)) return metrics_;
  metrics_ = {};
  count_sandboxes(metrics_, node);
  count_records(metrics_, node.audit());
  metrics_.series["leases_unrevoked"][""] = node.ledger().problems().size();
  if (cluster != nullptr) count_pods(metrics_, *cluster);
  counted_ = std::chrono::steady_clock::now();
  return metrics_;
}

}  // namespace postern
