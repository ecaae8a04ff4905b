// Reads the cluster's objects from the API server's JSON.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/manager/pods/objects.hpp"
#include "common/address.hpp"
#include "common/secret.hpp"

namespace postern::kubernetes {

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

}  // namespace postern::kubernetes
