#include "agent/manager/daemon/agent_settings.hpp"

#include <unistd.h>

#include "common/minting/job_json.hpp"
#include "common/worker/limits_json.hpp"

namespace postern {

// Each list begins by naming every member, so that a new member cannot be left out.

void json_fields(Issuer& issuer, auto& visit) {
  auto& [name, namespaces, provider, folder] = issuer;
  visit("name", name), visit("namespaces", namespaces), visit("provider", provider), visit("folder", folder);
}

void json_fields(NodeSettings& node, auto& visit) {
  auto& [name, state, pins, workers, event_bytes, check_interval, authorities, allowed, risks, resolvers,
         limits, synthetic, proxy, local, table_entries, ceilings, issuers, require_issuer, key_file,
         is_run] = node;
  visit("name", name), visit("state", state), visit("pins", pins), visit("workers", workers);
  visit("eventBytes", event_bytes), visit("checkInterval", check_interval), visit("authorities", authorities);
  visit("allowed", allowed), visit("risks", risks), visit("resolvers", resolvers), visit("limits", limits);
  visit("syntheticV4", synthetic.v4), visit("syntheticV6", synthetic.v6);
  visit("proxy", proxy.parent), visit("proxyAuthorities", proxy.authorities),
      visit("proxyFiles", proxy.secret_files);
  visit("local", local), visit("tableEntries", table_entries), visit("issuers", issuers);
  visit("requireIssuer", require_issuer), visit("isRun", is_run), visit("ceilings", ceilings);
  visit("fingerprintKeyFile", key_file);
}

void json_fields(KubernetesSettings& cluster, auto& visit) {
  auto& [kubelet, listen, runtimes, kata, gate_no_class, host_paths, resources, classes, profiles,
         watch_nodes, dns, domain, resolv_conf, cgroup_root, republish_limit, label, daemon_set, api_server,
         account] = cluster;
  visit("kubelet", kubelet), visit("listen", listen), visit("runtimes", runtimes),
      visit("hostPaths", host_paths);
  visit("kata", kata), visit("gateNoClass", gate_no_class);
  visit("resources", resources), visit("classes", classes), visit("profiles", profiles);
  visit("watchNodes", watch_nodes), visit("dns", dns), visit("domain", domain),
      visit("resolvConf", resolv_conf);
  visit("cgroupRoot", cgroup_root), visit("republishLimit", republish_limit), visit("label", label);
  visit("daemonSet", daemon_set), visit("apiServer", api_server), visit("account", account);
}

void json_fields(AgentSettings& settings, auto& visit) {
  auto& [node, socket, audit, rotation, budget, runs, signing_key, signing_key_pem, fingerprint_key, metrics,
         kubernetes, log_level, lock_wait] = settings;
  visit("node", node), visit("socket", socket), visit("audit", audit),
      visit("auditBytes", rotation.max_bytes);
  visit("auditKeep", rotation.keep), visit("budget", budget), visit("runBytes", runs.max_bytes);
  visit("runDays", runs.max_age), visit("signingKey", signing_key), visit("metrics", metrics);
  visit("kubernetes", kubernetes), visit("logLevel", log_level), visit("lockWait", lock_wait);
  visit("signingKeyPem", signing_key_pem), visit("fingerprintKey", fingerprint_key);
}

fs::path socket_of(const AgentSettings& settings) {
  return settings.socket.empty() ? settings.node.state_directory / "agent.sock" : settings.socket;
}

CoreSettings::Kubernetes core_settings(const KubernetesSettings& cluster) {
  return {.kubelet_directory = cluster.kubelet_directory,
          .cgroup_root = cluster.cgroup_root,
          .node_resolv_conf = cluster.node_resolv_conf,
          .account_directory = cluster.service_account_directory,
          .uses_tls = cluster.api_server.starts_with("https://"),
          .probes = cluster.listen};
}

CoreSettings core_settings(const AgentSettings& settings) {
  CoreSettings core = core_settings(settings.node);
  core.socket = socket_of(settings);
  if (stream_named(settings.audit) != STDOUT_FILENO) core.audit = settings.audit;
  core.audit_keep = settings.rotation.keep;
  core.run_records = settings.run_records;
  core.metrics = settings.metrics;
  if (settings.kubernetes) core.kubernetes = core_settings(*settings.kubernetes);
  core.log_level = settings.log_level;
  core.lock_wait = settings.lock_wait;
  return core;
}

Secret encode(const AgentSettings& settings) {
  return encode_secret_json(settings);
}

AgentSettings decode_agent_settings(std::string_view text) {
  return decode_json<AgentSettings>(text);
}

}  // namespace postern
