#include "sdk/manifest/admission.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "agent/manager/daemon/agent_settings.hpp"
#include "common/words.hpp"
#include "kube-client/names.hpp"
#include "sdk/manifest/documents.hpp"

namespace postern::kubernetes {
namespace {

using YAML::Node;

// A word for `--allow`, and what makes admission accept it.
struct Allowance {
  std::string_view word;
  std::string_view condition;
};
constexpr Allowance kSecrets{"secrets", "the namespace has the label postern.dev/allow-secrets=true"};
constexpr Allowance kTokens{"tokens", "the namespace has the label postern.dev/allow-tokens=true"};
constexpr Allowance kDns{"dns", "the namespace has the label postern.dev/allow-dns=true"};
constexpr Allowance kLearn{"learn", "the namespace has the label postern.dev/allow-learn=true"};
constexpr Allowance kDevices{"devices", "the chart's deviceResources or deviceClasses lists it"};
constexpr Allowance kHostPaths{"host-paths", "the chart's allowHostPaths lists it"};
constexpr Allowance kNetRaw{"net-raw", "the pod is gated, or the chart's acceptRisks has packet-sockets"};
constexpr Allowance kUnconfined{"unconfined", "the pod is gated"};
constexpr std::array kAllowWords{kSecrets.word, kTokens.word,    kDns.word,    kLearn.word,
                                 kDevices.word, kHostPaths.word, kNetRaw.word, kUnconfined.word};

// The chart has the same lists, and tests/cluster/test_manifest.py compares the two verdicts.
constexpr auto kCapabilities = std::to_array<std::string_view>(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "IPC_LOCK", "KILL", "MKNOD",
     "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "SYS_NICE", "SYS_RESOURCE"});
constexpr auto kSidecars =
    std::to_array<std::string_view>({"istio-proxy", "istio-init", "istio-validation", "linkerd-proxy",
                                     "linkerd-init", "consul-dataplane", "envoy-sidecar", "kuma-sidecar"});
constexpr auto kSidecarAnnotations = std::to_array<std::string_view>(
    {"sidecar.istio.io/status", "linkerd.io/proxy-version", "consul.hashicorp.com/connect-inject-status",
     "kuma.io/sidecar-injected"});
constexpr auto kVolumeFields =
    std::to_array<std::string_view>({"name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral",
                                     "hostPath", "image", "persistentVolumeClaim", "projected", "secret"});
constexpr auto kRuntimeAnnotations = std::to_array<std::string_view>({"io.katacontainers.*", "dev.gvisor.*"});
constexpr auto kHarmlessRuntimeAnnotations =
    std::to_array<std::string_view>({"dev.gvisor.spec.mount.*", "dev.gvisor.internal.seccomp.*",
                                     "io.katacontainers.config.hypervisor.default_vcpus",
                                     "io.katacontainers.config.hypervisor.default_memory"});
constexpr std::string_view kDeviceClassPrefix = "deviceclass.resource.kubernetes.io/";
constexpr std::size_t kMaxResourceClaims = 32;
constexpr std::size_t kMaxFaultsShown = 20;

// An entry may end in a star.
bool lists(const auto& list, std::string_view name) {
  return std::ranges::any_of(list, [&](std::string_view entry) {
    return entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1)) : name == entry;
  });
}

bool allows(const ManifestRequest& request, const Allowance& allowance) {
  return request.unlabelled || std::ranges::count(request.allow, allowance.word) > 0;
}

// A value, and the way to it from the pod or the object.
struct Place {
  const Node node;  // NOLINT(cppcoreguidelines-avoid-const-or-ref-data-members): `=` would edit the document
  std::string path;

  Place operator[](std::string_view fields) const {
    return {field_at(node, fields), fmt::format("{}{}{}", path, path.empty() ? "" : ".", fields)};
  }
  std::vector<Place> items() const {
    std::vector<Place> all;
    for (const Node& item : items_of(node)) all.push_back({item, fmt::format("{}[{}]", path, all.size())});
    return all;
  }
  std::vector<std::pair<std::string, Place>> fields() const {
    std::vector<std::pair<std::string, Place>> all;
    if (!node.IsMap()) return all;
    for (const auto& field : node) {
      const std::string& name = field.first.Scalar();
      all.emplace_back(name, Place{field.second, fmt::format("{}.{}", path, name)});
    }
    return all;
  }
  bool is_set() const { return !node.IsNull(); }
  // As in kubectl, `yes` and `on` are true.
  bool is_true() const { return node.as<bool>(false); }
  std::string text() const { return text_of(node); }
};

class Judge {
 public:
  Judge(const ManifestRequest& request, std::string prefix) : request_(request), prefix_(std::move(prefix)) {}

  void pod(const Place& pod) {
    const Place spec = pod["spec"];
    for (const auto& [name, value] : pod["metadata.annotations"].fields()) annotation(name, value);
    for (const char* name : {"hostNetwork", "hostPID", "hostIPC"}) {
      if (spec[name].is_true()) refuse(spec[name], "a sandbox cannot share the node's namespaces");
    }
    if (const Place token = spec["automountServiceAccountToken"]; token.is_true())
      refuse(token, "a service-account token", kTokens);
    for (const char* name : {"dnsConfig.nameservers", "dnsConfig.searches"}) {
      if (!spec[name].items().empty()) refuse(spec[name], "it decides where an allowed name leads", kDns);
    }
    if (spec["resourceClaims"].items().size() > kMaxResourceClaims)
      refuse(spec["resourceClaims"], fmt::format("a sandbox can have at most {}", kMaxResourceClaims));
    resources(spec);
    std::size_t ours = 0;
    for (const Place& each : spec["volumes"].items()) {
      if (each["csi.driver"].text() != kube::kDriverName) {
        volume(each);
      } else if (++ours > 1) {
        refuse(each, "a sandbox can have only one postern volume");
      }
    }
    bool inherits_profile = false;
    for (const char* kind : {"initContainers", "containers"}) {
      for (const Place& each : spec[kind].items()) {
        container(each);
        inherits_profile = inherits_profile || !each["securityContext.seccompProfile"].is_set();
      }
    }
    if (inherits_profile) seccomp(spec);
  }

  void object(const Place& spec, std::string_view kind) {
    if (kind == "ResourceClaim") claim(spec);
    if (kind == "ResourceClaimTemplate") claim(spec["spec"]);
    if (kind == "EgressPolicy" && to_lower(trim(spec["mode"].text())) == "learn")
      refuse(spec["mode"], "learn mode", kLearn);
    if (kind != "SandboxTemplate" || spec["networkPolicy"].is_set() ||
        spec["networkPolicyManagement"].text() == "Unmanaged")
      return;
    // agent-sandbox's default NetworkPolicy blocks private addresses, and so the cluster's DNS.
    const std::string dns = spec["podTemplate.spec.dnsPolicy"].text();
    if (dns.empty()) {
      refuse(spec["networkPolicy"],
             "with none, agent-sandbox gives the pods public nameservers. Write one, or set "
             "networkPolicyManagement: Unmanaged",
             kDns);
    } else if (dns == "ClusterFirst") {
      spdlog::warn("agent-sandbox's default NetworkPolicy blocks the cluster's DNS: set spec.networkPolicy");
    }
  }

  void conclude() const {
    if (count_ == 0 || request_.unlabelled) return;
    throw Error("a labelled namespace would refuse it:{}{}\nFor any other namespace, pass --unlabelled.",
                faults_,
                count_ > kMaxFaultsShown ? fmt::format("\n  and {} more", count_ - kMaxFaultsShown) : "");
  }

 private:
  void refuse(const Place& place, std::string_view cause) {
    if (++count_ <= kMaxFaultsShown)
      faults_ += fmt::format("\n  {}: {}", printable(prefix_ + place.path), cause);
  }
  void refuse(const Place& place, std::string_view cause, const Allowance& allowance) {
    if (!allows(request_, allowance))
      refuse(place, fmt::format("{}. Pass --allow {} if {}", cause, allowance.word, allowance.condition));
  }

  void annotation(const std::string& name, const Place& value) {
    if (lists(kSidecarAnnotations, name) ||
        (name == "ambient.istio.io/redirection" && value.text() == "enabled"))
      refuse(value, "a sandbox cannot be in a service mesh");
    if (name == "io.kubernetes.cri.untrusted-workload" && value.text() == "true")
      refuse(value, "it picks another runtime: use --runtime-class");
    // Only the chart knows which pods are gated.
    if (lists(kRuntimeAnnotations, name) && !lists(kHarmlessRuntimeAnnotations, name))
      refuse(value, "it could change how gVisor or Kata wires the pod");
  }

  void secret(const Place& place) {
    if (place.is_set()) refuse(place, "the sandbox would see a secret", kSecrets);
  }

  void volume(const Place& volume) {
    for (const auto& [name, source] : volume.fields()) {
      if (source.is_set() && !lists(kVolumeFields, name))
        refuse(source, "the node would dial it for the sandbox: use a PersistentVolumeClaim");
    }
    if (volume["hostPath"].is_set()) refuse(volume["hostPath"], "a path on the node", kHostPaths);
    if (volume["csi"].is_set()) refuse(volume["csi"], "another driver may be a secret store's", kSecrets);
    secret(volume["secret"]);
    for (const Place& source : volume["projected.sources"].items()) {
      secret(source["secret"]);
      secret(source["podCertificate"]);
      if (const Place token = source["serviceAccountToken"]; token.is_set())
        refuse(token, "a service-account token", kTokens);
    }
  }

  void container(const Place& container) {
    if (lists(kSidecars, container["name"].text()))
      refuse(container["name"], "a sandbox cannot be in a service mesh");
    if (const Place privileged = container["securityContext.privileged"]; privileged.is_true())
      refuse(privileged, "a sandbox cannot be privileged");
    for (const Place& added : container["securityContext.capabilities.add"].items()) {
      if (added.text() == "NET_RAW") {
        refuse(added, "NET_RAW gives packet sockets", kNetRaw);
      } else if (!lists(kCapabilities, added.text())) {
        refuse(added, fmt::format("a sandbox cannot add {}", quote(added.text())));
      }
    }
    seccomp(container);
    resources(container);
    for (const Place& variable : container["env"].items()) secret(variable["valueFrom.secretKeyRef"]);
    for (const Place& source : container["envFrom"].items()) secret(source["secretRef"]);
    for (const char* call :
         {"livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"}) {
      for (const Place& host : {container[call]["httpGet.host"], container[call]["tcpSocket.host"]}) {
        if (!host.text().empty()) refuse(host, "the node would dial it for the sandbox");
      }
    }
  }

  void seccomp(const Place& owner) {
    const Place profile = owner["securityContext.seccompProfile"];
    const std::string type = profile["type"].text();
    if (profile.is_set() && type != "RuntimeDefault" && type != "Localhost")
      refuse(profile["type"], "it must be RuntimeDefault or Localhost", kUnconfined);
  }

  void device(const Place& place, std::string_view name, const std::vector<std::string>& listed) {
    if (!lists(listed, name))
      refuse(place, fmt::format("the device {} is no known GPU", quote(name)), kDevices);
  }

  void resources(const Place& owner) {
    for (const char* amounts : {"resources.requests", "resources.limits"}) {
      for (const auto& [name, amount] : owner[amounts].fields()) {
        if (name.find('/') == std::string::npos || amount.text() == "0") continue;
        if (name.starts_with(kDeviceClassPrefix)) {
          device(amount, name.substr(kDeviceClassPrefix.size()), defaults_.device_classes);
        } else {
          device(amount, name, defaults_.device_resources);
        }
      }
    }
  }

  void claim(const Place& spec) {
    for (const Place& request : spec["devices.requests"].items()) {
      std::vector<Place> choices = request["firstAvailable"].items();
      choices.push_back(request["exactly"]);
      choices.push_back(request);
      for (const Place& choice : choices) {
        if (const Place name = choice["deviceClassName"]; name.is_set())
          device(name, name.text(), defaults_.device_classes);
      }
    }
  }

  const ManifestRequest& request_;
  std::string prefix_;
  KubernetesSettings defaults_;
  std::string faults_;
  std::size_t count_ = 0;
};

// Makes it if it is missing.
Node mapping_in(Node parent, const char* name) {
  if (field_of(parent, name).IsNull()) parent[name] = Node(YAML::NodeType::Map);
  if (!parent[name].IsMap()) throw Error("{} must be a mapping", name);
  return parent[name];
}

void drop_net_raw(const Node& container) {
  Node dropped = list_in(mapping_in(mapping_in(container, "securityContext"), "capabilities"), "drop");
  const auto suffices = [](const Node& name) { return text_of(name) == "ALL" || text_of(name) == "NET_RAW"; };
  if (std::ranges::none_of(items_of(dropped), suffices)) dropped.push_back(text_node("NET_RAW"));
}

}  // namespace

void check_request(const ManifestRequest& request) {
  for (const std::string& word : request.allow) {
    if (!lists(kAllowWords, word))
      throw Error("--allow takes one of {}, not {}", fmt::join(kAllowWords, ", "), quote(word));
  }
  const auto check_mode = [&](const PolicySummary& summary) {
    if (summary.policy.mode == Mode::learn && !allows(request, kLearn))
      throw Error("the policy {} has spec.mode: learn. Pass --allow learn if {}, or else --unlabelled",
                  quote(summary.name), kLearn.condition);
  };
  check_mode(request.policy);
  std::ranges::for_each(request.switch_to, check_mode);
}

void put_required_fields(Node spec, const ManifestRequest& request) {
  if (!allows(request, kTokens) && field_of(spec, "automountServiceAccountToken").IsNull()) {
    if (const std::string account = text_of(field_of(spec, "serviceAccountName")); !account.empty())
      spdlog::warn("the pod gets no token for its account {}: --allow tokens keeps it", quote(account));
    spec["automountServiceAccountToken"] = false;
  }
  const auto has_profile = [](const Node& owner) {
    return !field_at(owner, "securityContext.seccompProfile").IsNull();
  };
  bool needs_profile = false;
  for (const char* kind : {"initContainers", "containers"}) {
    for (const Node& container : items_of(field_of(spec, kind))) {
      if (!allows(request, kNetRaw)) drop_net_raw(container);
      needs_profile = needs_profile || !has_profile(container);
    }
  }
  if (needs_profile && !has_profile(spec) && !allows(request, kUnconfined))
    mapping_in(mapping_in(spec, "securityContext"), "seccompProfile")["type"] = text_node("RuntimeDefault");
}

void check_pod(const Node& pod, const std::string& path, const ManifestRequest& request) {
  Judge judge(request, path.empty() ? "" : path + ".");
  judge.pod({pod, ""});
  judge.conclude();
}

void check_object(const Node& object, std::string_view kind, const ManifestRequest& request) {
  Judge judge(request, "");
  judge.object(Place{object, ""}["spec"], kind);
  judge.conclude();
}

}  // namespace postern::kubernetes
