#include "sdk/manifest/manifest.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "agent/manager/credentials/trust.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/words.hpp"
#include "kube-client/names.hpp"
#include "sdk/manifest/admission.hpp"
#include "sdk/manifest/documents.hpp"

namespace postern::kubernetes {
namespace {

using YAML::Node;

// Where each kind keeps its pod: a mapping with `metadata` and `spec`.
constexpr auto kPods = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"Pod", ""},
     {"Job", "spec.template"},
     {"CronJob", "spec.jobTemplate.spec.template"},
     {"Deployment", "spec.template"},
     {"StatefulSet", "spec.template"},
     {"DaemonSet", "spec.template"},
     {"ReplicaSet", "spec.template"},
     {"ReplicationController", "spec.template"},
     {"Sandbox", "spec.podTemplate"},
     {"SandboxTemplate", "spec.podTemplate"}});

// These run nothing, whatever their fields are called.
constexpr auto kDataKinds =
    std::to_array<std::string_view>({"ConfigMap", "Secret", "CustomResourceDefinition", "EgressPolicy"});
constexpr auto kDataFields =
    std::to_array<std::string_view>({"metadata", "status", "selector", "matchLabels"});
// By these, a kind that is not known here shows that it runs something.
constexpr auto kWorkloadFields = std::to_array<std::string_view>({"containers", "container", "image"});
constexpr std::size_t kMaxTypeBytes = 512;

Node named(std::string_view name) {
  Node node;
  node["name"] = text_node(name);
  return node;
}

bool has_name(const Node& node, std::string_view name) {
  return text_of(field_of(node, "name")) == name;
}

Node source_for(const ManifestRequest& request, const Node& earlier) {
  Node attributes;
  attributes[std::string(kube::kPolicyAttribute)] = text_node(request.policy.name);
  for (const auto& [name, value] : request.parameters)
    attributes[std::string(kube::kSetAttribute) + name] = text_node(value);
  std::string later;
  for (const PolicySummary& policy : request.switch_to) later += (later.empty() ? "" : ",") + policy.name;
  if (!later.empty()) attributes[std::string(kube::kSwitchAttribute)] = text_node(later);

  Node source;
  source["driver"] = text_node(kube::kDriverName);
  source["readOnly"] = true;
  source["volumeAttributes"] = attributes;
  // A warm pool's secrets may come only with the binding, and naming a Secret that is missing would hold it
  // up.
  std::string secret =
      request.secret.value_or(text_of(field_of(field_of(earlier, "nodePublishSecretRef"), "name")));
  const auto needs_one = [](const Credential& credential) { return !secrets_of(credential).empty(); };
  if (secret.empty() && std::ranges::any_of(request.policy.credentials, needs_one))
    secret = request.policy.name;
  if (!secret.empty()) source["nodePublishSecretRef"] = named(secret);
  return source;
}

// Returns its name.
std::string put_volume(const Node& spec, const ManifestRequest& request) {
  Node volumes = list_in(spec, "volumes");
  for (Node volume : volumes) {
    if (text_of(field_of(field_of(volume, "csi"), "driver")) != kube::kDriverName) continue;
    volume["csi"] = source_for(request, field_of(volume, "csi"));
    return text_of(field_of(volume, "name"));
  }
  Node volume = named("postern");
  for (const Node& other : std::as_const(volumes)) {
    if (has_name(other, "postern")) throw Error("it has another volume named postern: rename that one");
  }
  volume["csi"] = source_for(request, {});
  volumes.push_back(volume);
  return "postern";
}

// Returns where the container sees the volume.
fs::path put_mount(const Node& container, const std::string& volume, const fs::path& path) {
  Node mounts = list_in(container, "volumeMounts");
  for (const Node& mount : std::as_const(mounts)) {
    const bool whole = field_of(mount, "subPath").IsNull() && field_of(mount, "subPathExpr").IsNull();
    if (has_name(mount, volume) && whole) return text_of(field_of(mount, "mountPath"));
  }
  for (const Node& mount : std::as_const(mounts)) {
    if (text_of(field_of(mount, "mountPath")) == path.native())
      throw Error("it mounts something else at {}: choose another place with --mount-path", path.native());
  }
  Node mount = named(volume);
  mount["mountPath"] = text_node(path.native());
  mount["readOnly"] = true;
  mounts.push_back(mount);
  return path;
}

void put_variables(const Node& container, const Environment& environment) {
  Node variables = list_in(container, "env");
  for (const auto& [name, value] : environment) {
    bool present = false;
    for (Node variable : variables) {
      if (!has_name(variable, name)) continue;
      present = true;
      const std::string own = variable.remove("valueFrom") ? "" : text_of(field_of(variable, "value"));
      if (own == value) continue;
      // It is a list of options, and the last of a kind counts.
      if (name == "JAVA_TOOL_OPTIONS" && !own.empty()) {
        if (!own.ends_with(value)) variable["value"] = text_node(fmt::format("{} {}", own, value));
        continue;
      }
      spdlog::warn("the container {} had its own {}, which is replaced", text_of(field_of(container, "name")),
                   name);
      variable["value"] = text_node(value);
    }
    if (present) continue;
    Node variable = named(name);
    variable["value"] = text_node(value);
    variables.push_back(variable);
  }
}

// A node with no family guard refuses the runtime's default profile, and any node takes postern's.
void put_seccomp(const Node& owner) {
  Node profile = field_of(field_of(owner, "securityContext"), "seccompProfile");
  if (text_of(field_of(profile, "type")) != "RuntimeDefault") return;
  profile["type"] = text_node("Localhost");
  profile["localhostProfile"] = text_node(kube::kSeccompProfile);
}

void put_runtime_class(Node spec, const std::string& name) {
  if (const std::string own = text_of(field_of(spec, "runtimeClassName")); !own.empty() && own != name)
    spdlog::warn("the runtime class {} is replaced by {}", quote(own), name);
  spec["runtimeClassName"] = text_node(name);
}

// `path` leads from `object` to `pod`.
void put_sandbox(const Node& object, const Node& pod, const std::string& path,
                 const ManifestRequest& request) {
  const Node spec = field_of(pod, "spec");
  for (const char* kind : {"initContainers", "containers"}) {
    if (field_of(spec, kind).IsNull()) continue;
    if (!std::ranges::all_of(items_of(list_in(spec, kind)), &Node::IsMap))
      throw Error("each item of {} must be a mapping", kind);
  }
  // A container's variables cannot change later, so it gets the placeholders of each policy that it may have.
  Policy all;
  for (const PolicySummary& policy : request.switch_to)
    std::ranges::copy(policy.credentials, std::back_inserter(all.credentials));
  std::ranges::copy(request.policy.credentials, std::back_inserter(all.credentials));
  if (request.policy.signs_for_aws || std::ranges::any_of(request.switch_to, &PolicySummary::signs_for_aws))
    all.egress.push_back({.inject = {{.kind = Injection::Kind::sigv4}}});

  const std::string volume = put_volume(spec, request);
  const bool takes_claims = path == "spec.template" || path == "spec.podTemplate";
  for (const Node& claim : items_of(takes_claims ? field_at(object, "spec.volumeClaimTemplates") : Node())) {
    if (has_name(field_of(claim, "metadata"), volume))
      throw Error("in spec.volumeClaimTemplates, {} would replace postern's volume: rename it",
                  quote(volume));
  }
  if (request.runtime_class) put_runtime_class(spec, *request.runtime_class);
  put_required_fields(spec, request);
  if (!request.keep_seccomp) put_seccomp(spec);
  for (const char* kind : {"initContainers", "containers"}) {
    for (const Node& container : items_of(field_of(spec, kind))) {
      if (!request.keep_seccomp) put_seccomp(container);
      put_variables(container, sandbox_environment(all, put_mount(container, volume, request.mount_path)));
    }
  }
  check_pod(pod, path, request);
}

bool has_containers(const Node& pod) {
  return !items_of(field_at(pod, "spec.containers")).empty();
}

// For a kind that is not known here. Only a pod template is sure to reach a pod with its volumes.
std::size_t put_in_templates(const Node& object, const Node& node, std::string& path,
                             const ManifestRequest& request) {
  if ((path.ends_with("template") || path.ends_with("Template")) && has_containers(node)) {
    put_sandbox(object, node, path, request);
    return 1;
  }
  std::size_t count = 0;
  std::size_t index = 0;
  const std::size_t length = path.size();
  for (const auto& member : node) {
    if (node.IsMap()) {
      const std::string& name = member.first.Scalar();
      if (std::ranges::count(kDataFields, name) > 0 || member.second.IsNull()) continue;
      path.append(length == 0 ? "" : ".").append(name);
      if (std::ranges::count(kWorkloadFields, name) > 0) {
        throw Error(
            "{} is outside any pod template, so what it runs would be no sandbox. To leave this kind "
            "unprotected, pass --skip KIND",
            printable(path));
      }
    } else {
      path += fmt::format("[{}]", index++);
    }
    count += put_in_templates(object, node.IsMap() ? member.second : member, path, request);
    path.resize(length);
  }
  return count;
}

std::size_t put_in_object(const Node& object, const std::string& kind, std::string_view version,
                          const ManifestRequest& request) {
  check_object(object, kind, request);
  if (std::ranges::count(kDataKinds, kind) > 0) return 0;
  // The pods of agent-sandbox's pools and claims come from a SandboxTemplate.
  const std::string_view group = version.substr(0, version.find('/'));
  const bool is_known = group.find('.') == std::string_view::npos || group.ends_with(".k8s.io") ||
                        group.ends_with("agents.x-k8s.io");
  const auto place = std::ranges::find_if(kPods, [&](const auto& entry) { return entry.first == kind; });
  if (place != kPods.end() && is_known) {
    const Node pod = field_at(object, place->second);
    if (!has_containers(pod))
      throw Error("it has no list at {}{}spec.containers", place->second, place->second.empty() ? "" : ".");
    put_sandbox(object, pod, std::string(place->second), request);
    return 1;
  }
  std::string path;
  const std::size_t count = put_in_templates(object, object, path, request);
  if (count == 0 && !is_known)
    spdlog::warn("a {} has no pod template, and is unchanged: a pod that it makes is no sandbox",
                 quote(kind));
  return count;
}

// Returns how many pods it found. As in kubectl, whatever has `items` is a list, and lends them its type.
std::size_t put_sandboxes(const Node& object, std::string kind, std::string version,
                          const ManifestRequest& request) {
  if (std::string own = text_of(field_of(object, "kind")); !own.empty()) kind = std::move(own);
  if (std::string own = text_of(field_of(object, "apiVersion")); !own.empty()) version = std::move(own);
  if (kind.size() + version.size() > kMaxTypeBytes) throw Error("the kind {} is too long", quote(kind));
  if (const Node items = field_of(object, "items"); items.IsSequence()) {
    if (kind.ends_with("List")) kind.resize(kind.size() - 4);
    std::size_t count = 0;
    for (const Node& item : items) count += put_sandboxes(item, kind, version, request);
    return count;
  }
  if (std::ranges::count(request.skip, kind) > 0) return 0;
  try {
    return put_in_object(object, kind, version, request);
  } catch (const Error& error) {
    throw Error("the {} {}: {}", kind.empty() ? "object" : printable(kind),
                quote(text_of(field_at(object, "metadata.name"))), error.what());
  }
}

}  // namespace

std::string add_sandboxes(std::string_view manifest, const ManifestRequest& request) {
  if (!request.mount_path.is_absolute()) throw Error("--mount-path must begin with /");
  if (request.runtime_class == "") throw Error("--runtime-class needs the name of a RuntimeClass");
  check_request(request);
  const std::vector<Node> documents = read_documents(manifest);
  std::size_t count = 0;
  for (const Node& document : documents) count += put_sandboxes(document, "", "", request);
  if (count == 0)
    throw Error(
        "the manifest describes no pod: give a Pod, a workload such as a Job or a Deployment, a Sandbox or a "
        "SandboxTemplate");
  return write_documents(documents);
}

}  // namespace postern::kubernetes
