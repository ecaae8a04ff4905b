// Looks up the ResourceClaims that a sandbox's pod uses.
#pragma once

#include "agent/kubernetes/watch/objects.hpp"
#include "kube-client/client.hpp"

namespace postern::kubernetes {

// A claim's spec cannot change, and a finalizer keeps it while a pod uses it, so each is read once for a pod.
class ClaimReader {
 public:
  // The pod's claims end with the first that does not exist, which is left unread. Any other failure throws
  // Error.
  Async<Pod> read_pod_and_claims(kube::Client& client, std::string_view object);

 private:
  struct Lookup {
    std::optional<std::vector<std::string>> classes;
    std::chrono::steady_clock::time_point retry_at;
  };

  std::map<std::pair<std::string, std::string>, Lookup> lookups_;  // by the pod's UID and the claim's name
};

}  // namespace postern::kubernetes
