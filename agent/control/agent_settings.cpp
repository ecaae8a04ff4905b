#include "agent/control/agent_settings.hpp"

#include <algorithm>
#include <limits>

#include "agent/control/issuer_settings.hpp"
#include "agent/control/proxy_reader.hpp"
#include "agent/manager/credentials/authority.hpp"
#include "common/host/cgroup.hpp"
#include "common/host/mounts.hpp"
#include "common/policy/loader/ceiling.hpp"
#include "common/policy/loader/compile.hpp"
#include "common/policy/loader/yaml_reader.hpp"

namespace postern {
namespace {

// One value stands for a list of one.
std::vector<YamlNode> list_of(const YamlNode& root, std::string_view field) {
  const std::optional<YamlNode> node = root.find(field);
  if (!node) return {};
  try {
    return node->items();
  } catch (const Error&) {
    return {*node};
  }
}

// Gives an error from elsewhere its place in the file.
template <typename Read>
auto located(const YamlNode& node, const Read& read) {
  const std::string text(trim(node.text()));
  try {
    return read(text);
  } catch (const Error& error) {
    node.fail("{}", error.what());
  }
}

Cidr read_range(const YamlNode& node) {
  const std::optional<Cidr> range = Cidr::parse(trim(node.text()));
  if (!range)
    node.fail("{} is not a range such as 10.0.0.0/8, with no bit set past its prefix", quote(node.text()));
  return *range;
}

Limits read_limits(const YamlNode& node) {
  node.allow_fields(
      {"connections", "streams", "headerBytes", "handshakeSeconds", "names", "events", "memoryMiB"});
  Limits limits;
  for (const auto& [name, unused] : values_of(limits)) {
    const std::optional<YamlNode> field = node.find(name);
    if (!field) continue;
    const LimitValues given{
        {name, static_cast<std::uint32_t>(field->integer(0, std::numeric_limits<std::uint32_t>::max()))}};
    limits = located(*field, [&](const std::string&) { return with_values(limits, given); });
  }
  return limits;
}

Endpoint read_endpoint(const YamlNode& node, std::uint16_t default_port) {
  const std::optional<Endpoint> endpoint = Endpoint::parse(trim(node.text()), default_port);
  if (!endpoint) node.fail("{} is not ADDR or ADDR:PORT", quote(node.text()));
  return *endpoint;
}

fs::path read_host_path(const YamlNode& node) {
  const fs::path path = trim(node.text());
  if (!path.is_absolute()) node.fail("{} is a path on the host, and must begin with /", quote(node.text()));
  return (path / "").lexically_normal().parent_path();
}

std::vector<std::string> read_device_names(const YamlNode& node, std::string_view field) {
  std::vector<std::string> names;
  for (const YamlNode& item : list_of(node, field)) {
    const std::string& name = names.emplace_back(trim(item.text()));
    if (name.empty() || name.find('*') < name.size() - 1) item.fail("give a name, or a prefix and one *");
  }
  return names;
}

KubernetesSettings read_kubernetes(const YamlNode& node, const fs::path& folder) {
  node.allow_fields({"kubeletDirectory", "listen", "runtimeClasses", "allowHostPaths", "clusterDns",
                     "clusterDomain", "nodeResolvConf", "cgroupRoot", "republishSeconds", "namespaceLabel",
                     "daemonSet", "apiServer", "serviceAccountDirectory", "deviceResources", "deviceClasses",
                     "seccompProfiles", "watchNodes", "kataClasses", "gatePodsWithNoClass"});
  KubernetesSettings settings;
  if (const auto found = node.find("kubeletDirectory")) settings.kubelet_directory = read_host_path(*found);
  if (const auto found = node.find("listen")) settings.listen = read_endpoint(*found, settings.listen.port);
  if (const auto found = node.find("clusterDomain")) settings.cluster_domain = trim(found->text());
  if (const auto found = node.find("nodeResolvConf")) settings.node_resolv_conf = read_host_path(*found);
  if (const auto found = node.find("cgroupRoot")) settings.cgroup_root = trim(found->text());
  if (const auto found = node.find("republishSeconds"))
    settings.republish_limit = std::chrono::seconds(found->integer(1, 86400));
  if (const auto found = node.find("namespaceLabel")) {
    settings.namespace_label = trim(found->text());
    if (settings.namespace_label.empty()) found->fail("give a label selector, such as team=agents");
  }
  if (const auto found = node.find("daemonSet")) {
    settings.daemon_set = trim(found->text());
    if (split(settings.daemon_set, "/").size() != 2) found->fail("give NAMESPACE/NAME");
  }
  if (const auto found = node.find("apiServer")) settings.api_server = trim(found->text());
  if (const auto found = node.find("serviceAccountDirectory"))
    settings.service_account_directory = folder / trim(found->text());
  if (node.find("deviceResources")) settings.device_resources = read_device_names(node, "deviceResources");
  if (node.find("deviceClasses")) settings.device_classes = read_device_names(node, "deviceClasses");
  if (const auto found = node.find("watchNodes")) settings.watch_nodes = found->boolean();
  for (const YamlNode& item : list_of(node, "seccompProfiles"))
    settings.seccomp_profiles.emplace_back(trim(item.text()));
  for (const YamlNode& item : list_of(node, "runtimeClasses"))
    settings.runtime_classes.emplace_back(trim(item.text()));
  for (const YamlNode& item : list_of(node, "kataClasses")) {
    if (std::ranges::count(settings.runtime_classes, settings.kata_classes.emplace_back(trim(item.text()))) >
        0)
      item.fail("it is in runtimeClasses too, and Kata does not share the host's network stack");
  }
  if (const auto found = node.find("gatePodsWithNoClass"))
    settings.gate_pods_with_no_class = found->boolean();
  for (const YamlNode& item : list_of(node, "allowHostPaths")) {
    const fs::path path = read_host_path(item);
    for (const fs::path& other : settings.allow_host_paths) {
      if (path != other && (is_within(path, other) || is_within(other, path)))
        item.fail("it nests with {}, so a pod could turn the inner one into a link", other.native());
    }
    settings.allow_host_paths.push_back(path);
  }
  for (const YamlNode& item : list_of(node, "clusterDns"))
    settings.cluster_dns.push_back(read_endpoint(item, 53));
  return settings;
}

ProxySettings read_proxy(const YamlNode& node, const fs::path& folder) {
  node.allow_fields({"url", "login", "except", "ca", "resolves"});
  ProxyReader proxy;
  located(node.require("url"), [&](const std::string& url) { proxy.set_url(url); });
  if (const auto login = node.find("login"))
    located(*login, [&](const std::string& source) { proxy.read_login(source, folder); });
  for (const YamlNode& item : list_of(node, "except"))
    located(item, [&](const std::string& list) { proxy.add_exceptions(list); });
  for (const YamlNode& item : list_of(node, "ca"))
    located(item, [&](const std::string& file) { proxy.add_authorities(folder / file); });
  if (const auto resolves = node.find("resolves")) proxy.set_resolves(resolves->boolean());
  return proxy.finish();
}

Ceiling read_ceiling(const YamlNode& node, const fs::path& folder) {
  node.allow_fields({"file", "policy", "namespaces"});
  const std::optional<YamlNode> file = node.find("file");
  const std::optional<YamlNode> text = node.find("policy");
  if (file.has_value() == text.has_value()) node.fail("a ceiling needs either file or policy");
  Ceiling ceiling;
  located(file ? *file : *text, [&](const std::string& given) {
    ceiling.policy =
        file ? read_policy_file(folder / given) : PolicyFile{text->text(), "in the agent's settings"};
    load_ceiling(ceiling.policy);
  });
  for (const YamlNode& item : list_of(node, "namespaces")) {
    std::string name = ceiling.namespaces.emplace_back(trim(item.text()));
    std::ranges::replace(name, '*', 'x');
    if (!is_namespace(name))
      item.fail("{} is not a namespace's name, or a pattern with *", quote(item.text()));
  }
  if (const auto found = node.find("namespaces"); found && ceiling.namespaces.empty())
    found->fail("the list is empty: fill it in, or remove the field to bound every sandbox");
  return ceiling;
}

}  // namespace

AgentSettings parse_agent_settings(std::string_view text, std::string_view source, const fs::path& folder) {
  const YamlNode root = YamlNode::parse(text, source);
  root.allow_fields({"nodeName",       "stateDirectory",  "pinDirectory",
                     "workerCgroup",   "socket",          "audit",
                     "auditMaxMiB",    "auditKeep",       "signingKey",
                     "fingerprintKey", "metrics",         "resolver",
                     "upstreamCa",     "allowAddresses",  "acceptRisks",
                     "checkSeconds",   "syntheticRange",  "limits",
                     "proxy",          "issuers",         "requireIssuer",
                     "kubernetes",     "auditSandboxMiB", "runRecordsMaxMiB",
                     "runRecordsDays", "localAddresses",  "sharedTableEntries",
                     "logLevel",       "ceilings"});
  AgentSettings settings;
  NodeSettings& node = settings.node;
  const auto read_path = [&](std::string_view field, fs::path& path) {
    const auto found = root.find(field);
    if (!found) return;
    const std::string given(trim(found->text()));
    if (given.empty() || given.starts_with('~')) found->fail("give a whole path, or leave the field out");
    path = field == "audit" && stream_named(given) ? fs::path(given) : folder / given;
  };
  read_path("stateDirectory", node.state_directory);
  read_path("pinDirectory", node.pin_directory);
  read_path("socket", settings.socket);
  read_path("audit", settings.audit);
  read_path("signingKey", settings.signing_key);
  read_path("fingerprintKey", settings.node.fingerprint_key_file);
  if (const auto found = root.find("auditMaxMiB"))
    settings.rotation.max_bytes = static_cast<std::uint64_t>(found->integer(1, 1 << 20)) << 20U;
  if (const auto found = root.find("auditKeep"))
    settings.rotation.keep = static_cast<unsigned>(found->integer(1, 1000));
  if (const auto found = root.find("auditSandboxMiB"))
    settings.sandbox_budget = static_cast<std::uint64_t>(found->integer(1, 1 << 20)) << 20U;
  if (const auto found = root.find("runRecordsMaxMiB"))
    settings.run_records.max_bytes = static_cast<std::uint64_t>(found->integer(1, 1 << 20)) << 20U;
  if (const auto found = root.find("runRecordsDays"))
    settings.run_records.max_age = std::chrono::days(found->integer(1, 36500));
  if (const auto found = root.find("logLevel")) settings.log_level = located(*found, parse_log_level);
  if (const auto found = root.find("metrics")) settings.metrics = read_endpoint(*found, kMetricsPort);
  if (const auto found = root.find("workerCgroup")) node.worker_cgroup = trim(found->text());
  if (const auto found = root.find("nodeName")) node.name = trim(found->text());
  if (const auto found = root.find("checkSeconds"))
    node.check_interval = std::chrono::seconds(found->integer(1, 3600));
  if (const auto found = root.find("syntheticRange")) {
    const Cidr range = node.synthetic.v4 = read_range(*found);
    // It must have room for every name, and hide nothing that a sandbox needs of its own.
    if (!range.base.is_v4() || range.bits > 112 || range.base.is_loopback() ||
        reach_of(range) != Reach::local) {
      found->fail("give a private or reserved IPv4 range, /16 or wider");
    }
  }
  if (const auto found = root.find("limits")) node.limits = read_limits(*found);
  if (const auto found = root.find("proxy")) node.proxy = read_proxy(*found, folder);

  if (const auto found = root.find("kubernetes")) settings.kubernetes = read_kubernetes(*found, folder);

  for (const YamlNode& item : list_of(root, "resolver")) node.resolvers.push_back(read_endpoint(item, 53));
  for (const YamlNode& item : list_of(root, "upstreamCa")) {
    node.upstream_authorities +=
        located(item, [&](const std::string& file) { return read_certificates(folder / file); });
  }
  for (const YamlNode& item : list_of(root, "allowAddresses"))
    node.allow_addresses.push_back(read_range(item));
  for (const YamlNode& item : list_of(root, "localAddresses"))
    node.local_addresses.push_back(read_range(item));
  if (const auto found = root.find("sharedTableEntries"))
    node.shared_table_entries = static_cast<std::size_t>(found->integer(0, 100'000'000));
  for (const YamlNode& item : root.items_of("ceilings")) node.ceilings.push_back(read_ceiling(item, folder));
  node.issuers = read_issuers(root, folder);
  if (const auto found = root.find("requireIssuer")) node.require_issuer = found->boolean();
  for (const YamlNode& item : list_of(root, "acceptRisks"))
    node.accepted_risks.push_back(located(item, parse_risk));
  return settings;
}

AgentSettings read_agent_settings(const std::optional<fs::path>& file) {
  const fs::path path = fs::absolute(file.value_or(kDefaultSettingsFile));
  if (std::error_code error; !file && !fs::exists(path, error)) return {};
  return parse_agent_settings(read_yaml_file(path, "settings file"), path.native(), path.parent_path());
}

void complete(AgentSettings& settings) {
  NodeSettings& node = settings.node;
  const auto normal = [](const fs::path& path) {
    return (fs::absolute(path) / "").lexically_normal().parent_path();
  };
  node.state_directory = normal(node.state_directory);
  if (const char* given = std::getenv("NODE_NAME");
      given != nullptr && settings.kubernetes && node.name.empty())
    node.name = given;
  if (node.name.empty()) node.name = host_name();
  // Agents with different state must not meet, since each sweeps up what it does not know.
  const bool usual = node.state_directory == kDefaultStateDirectory;
  if (node.pin_directory.empty()) {
    const fs::path own = node.state_directory / "bpf";
    node.pin_directory =
        usual && is_on("/sys/fs/bpf", FileSystem::bpf) && !fs::exists(own) ? "/sys/fs/bpf/postern" : own;
  }
  node.pin_directory = normal(node.pin_directory);
  if (node.worker_cgroup.empty()) {
    std::string name = "postern-workers" + (usual ? "" : node.state_directory.native());
    std::ranges::replace(name, '/', '-');
    node.worker_cgroup = name;
  }
  node.worker_cgroup = Cgroup::locate(node.worker_cgroup);
}

}  // namespace postern
