// What the agent reads of the cluster's objects.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/policy/loader/loader.hpp"
#include "common/secret.hpp"

namespace postern::kubernetes {

using Attributes = std::map<std::string, std::string>;

struct Identity {
  std::string space;  // its namespace
  std::string name;
  std::string uid;

  bool operator==(const Identity&) const = default;
};

struct Container {
  std::string name;
  bool privileged = false;
  std::vector<std::string> added;  // capabilities
  std::vector<std::string> dropped;
  std::string seccomp;  // the type of its profile, or of the pod's
  std::string localhost_profile;
  bool ephemeral = false;
};

// A ResourceClaim that a pod uses.
struct Claim {
  std::string name;                                 // empty until a template's claim is made
  std::optional<std::vector<std::string>> classes;  // of its devices, if it has been read
};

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
};

struct PolicyObject {
  Identity id;
  std::string text;
  std::string error;  // why it is not valid; if it is, the summary is filled in
  PolicySummary summary;
  bool deleting = false;  // only a finalizer keeps it
};

// The addresses that a node, a ServiceCIDR or a Service shows to be the cluster's.
struct Ranges {
  Identity id;
  std::vector<Cidr> ranges;

  bool operator==(const Ranges&) const = default;
};

struct Change {
  enum class Kind : std::uint8_t { put, erase, bookmark };
  Kind kind = Kind::put;
  std::string version;
  std::string object;
};

struct Page {
  std::string version;
  std::string next;  // the token for the next page
  std::vector<std::string> objects;
};

// Each takes JSON, and throws Error if it is not that.
Identity read_identity(std::string_view object);
bool is_being_deleted(std::string_view object);
Pod read_pod(std::string_view object);
PolicyObject read_policy(std::string_view object);
Ranges read_ranges(std::string_view object);
// Every class from which a ResourceClaim may get a device.
std::vector<std::string> read_device_classes(std::string_view claim);
// What the kubelet sends for a CSIDriver's tokenRequests, by audience.
std::map<std::string, Secret> read_tokens(std::string_view tokens);
Page read_page(std::string_view list);
// One line of a watch. The server's own report of a failure is thrown as ApiRefusal.
Change read_change(std::string_view line);

// The message of a Status object, or else the text as it is.
std::string refusal_message(std::string_view body);

}  // namespace postern::kubernetes
