// What the kubelet asks of the driver, as the CSI process passes it on.
#pragma once

#include "agent/core/pods/volume_id.hpp"
#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/pods/objects.hpp"
#include "common/error.hpp"

namespace postern::kubernetes {

struct Publication {
  VolumeId volume;
  bool read_only = false;
  Attributes attributes;  // the volume's, and those that the kubelet adds
  Secrets secrets;
  Secrets tokens;  // of the pod's service account, by audience
};

void json_fields(Publication& publication, auto& visit) {
  visit("volume", publication.volume), visit("readOnly", publication.read_only);
  visit("attributes", publication.attributes), visit("secrets", publication.secrets);
  visit("tokens", publication.tokens);
}

// A refusal that a moment's wait may fix: the kubelet can be ahead of the watches, and of its own cgroups.
class NotYet : public Error {
 public:
  using Error::Error;
};

}  // namespace postern::kubernetes
