// How a pod's volume is named. The core works out its folder, so that no other process can name a file.
#pragma once

#include <algorithm>
#include <string>

#include "common/words.hpp"

namespace postern::kubernetes {

struct VolumeId {
  std::string pod_uid;
  std::string name;

  auto operator<=>(const VolumeId&) const = default;
};

void json_fields(VolumeId& volume, auto& visit) {
  visit("podUid", volume.pod_uid), visit("name", volume.name);
}

// Throws Error unless it is as plain as an object's name or UID: it goes into paths, messages and metrics.
inline void require_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; };
  if (name.empty() || name.size() > 253 || name.starts_with('.') || !std::ranges::all_of(name, is_plain))
    throw Error("{} is not the name of a Kubernetes object", quote(name));
}

}  // namespace postern::kubernetes
