// CSI's Identity and Node services, and registration with the kubelet. It is a front: it sees pods' Secrets,
// and has no network.
#pragma once

#include "agent/front/manager_link.hpp"

namespace postern::kubernetes {

// Never ends.
Async<> serve_csi(ManagerLink& manager);

// Throws Error unless `target` is an inline volume's folder below the kubelet's.
VolumeId volume_at(const fs::path& target, const fs::path& kubelet_directory);

}  // namespace postern::kubernetes
