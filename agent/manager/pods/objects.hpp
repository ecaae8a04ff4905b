// What the manager knows of the cluster's objects. The watch process reads them, and sends only this.
#pragma once

#include <ctime>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace postern::kubernetes {

using Attributes = std::map<std::string, std::string>;

struct Identity {
  std::string space;  // its namespace
  std::string name;
  std::string uid;

  bool operator==(const Identity&) const = default;
};

void json_fields(Identity& id, auto& visit) {
  visit("namespace", id.space), visit("name", id.name), visit("uid", id.uid);
}

struct Container {
  std::string name;
  bool privileged = false;
  std::vector<std::string> added;  // capabilities
  std::vector<std::string> dropped;
  std::string seccomp;  // the type of its profile, or of the pod's
  std::string localhost_profile;
  bool ephemeral = false;
  bool mounts_whole_volume = false;  // postern's, with no subPath
};

void json_fields(Container& container, auto& visit) {
  auto& [name, privileged, added, dropped, seccomp, profile, ephemeral, mounts] = container;
  visit("name", name), visit("privileged", privileged), visit("added", added), visit("dropped", dropped);
  visit("seccomp", seccomp), visit("profile", profile), visit("ephemeral", ephemeral),
      visit("mountsWholeVolume", mounts);
}

// For one pod, since each costs a request, and the node's other pods wait for those.
constexpr std::size_t kMaxClaims = 32;

// A ResourceClaim that a pod uses.
struct Claim {
  std::string name;                                 // empty until a template's claim is made
  std::optional<std::vector<std::string>> classes;  // of its devices, if it has been read
};

void json_fields(Claim& claim, auto& visit) {
  visit("name", claim.name), visit("classes", claim.classes);
}

struct Pod {
  Identity id;
  Attributes annotations;
  std::vector<Container> containers;  // of all three kinds
  bool host_network = false;
  bool host_pids = false;
  bool host_ipc = false;
  bool host_users = true;
  std::string runtime_class;
  std::vector<std::string> host_paths;
  std::set<std::string> resources;  // of which it, or any container, asks for more than none
  std::vector<Claim> claims;
  std::size_t volumes = 0;  // of postern's driver
  bool mounts_volume = false;
  bool has_secret = false;
  std::string dns_policy;
  std::vector<std::string> nameservers;
  std::vector<std::string> searches;
  std::string phase;
  Attributes running;  // the runtime's ID of each container that the kubelet calls running, by name
  bool deleting = false;
  bool can_resume = false;  // it is a Sandbox's, and agent-sandbox makes it anew after a suspension
};

// It names every member first, so that a new member cannot be left out.
void json_fields(Pod& pod, auto& visit) {
  auto& [id, annotations, containers, network, pids, ipc, users, runtime, paths, resources, claims, volumes,
         mounts, has_secret, dns, nameservers, searches, phase, running, deleting, can_resume] = pod;
  visit("id", id), visit("annotations", annotations), visit("containers", containers),
      visit("hostNetwork", network);
  visit("hostPids", pids), visit("hostIpc", ipc), visit("hostUsers", users), visit("runtimeClass", runtime);
  visit("hostPaths", paths), visit("resources", resources), visit("claims", claims),
      visit("volumes", volumes);
  visit("mountsVolume", mounts), visit("hasSecret", has_secret), visit("dnsPolicy", dns);
  visit("nameservers", nameservers), visit("searches", searches), visit("phase", phase);
  visit("running", running), visit("deleting", deleting), visit("canResume", can_resume);
}

// Every node agent keeps every policy. Without a limit, one tenant could fill their memory.
constexpr std::size_t kMaxPolicyMibPerNamespace = 16;

struct PolicyObject {
  Identity id;
  std::string text;       // which only a compiler reads; empty if its namespace is over the limit
  bool deleting = false;  // only a finalizer keeps it
};

void json_fields(PolicyObject& policy, auto& visit) {
  visit("id", policy.id), visit("text", policy.text), visit("deleting", policy.deleting);
}

// A step in the life of one kind of object.
template <typename Object>
struct Changes {
  std::vector<Object> put;
  std::vector<Identity> erased;
  // A list comes by pages, so that no message holds a large cluster's. It replaces the collection at its end.
  bool begins_list = false;
  bool ends_list = false;
};

template <typename Object>
void json_fields(Changes<Object>& changes, auto& visit) {
  visit("put", changes.put), visit("erased", changes.erased);
  visit("beginsList", changes.begins_list), visit("endsList", changes.ends_list);
}

struct Event {
  Identity about;
  std::string reason;
  std::string message;
  bool warning = true;
  bool about_policy = false;  // not about a pod
  bool expendable = false;    // a sandbox can cause it at will, so it gives way to the others
  std::time_t time = std::time(nullptr);
};

void json_fields(Event& event, auto& visit) {
  visit("about", event.about), visit("reason", event.reason), visit("message", event.message);
  visit("warning", event.warning), visit("aboutPolicy", event.about_policy), visit("time", event.time);
}

}  // namespace postern::kubernetes
