// What the kubelet asks of the driver, apart from how it is sent.
#pragma once

#include "agent/core/credentials/secrets.hpp"
#include "agent/kubernetes/api/objects.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {

struct Publication {
  fs::path target;
  bool read_only = false;
  Attributes attributes;  // the volume's, and those that the kubelet adds
  Secrets secrets;
  Secrets tokens;  // of the pod's service account, by audience
};

// A refusal that a moment's wait may fix: the kubelet can be ahead of the watches, and of its own cgroups.
class NotYet : public Error {
 public:
  using Error::Error;
};

}  // namespace postern::kubernetes
