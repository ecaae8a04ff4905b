// Keeps a gVisor or Kata pod's containers from starting until its sandbox is held.
//
// The volume's folder is a link that leads through /proc/PID of the sentry or the VMM, and through the held
// device's folder in sysfs. containerd creates no container while a mount's source does not resolve. When
// either goes, the kernel shuts the gate again, with no agent: so the kubelet's next sandbox for the same pod
// is gated too.
#pragma once

#include "agent/core/settings.hpp"
#include "common/host/cgroup.hpp"

namespace postern::kubernetes {

// Its calls throw Error.
class Gate {
 public:
  Gate(const CoreSettings& node, const std::string& pod_uid)
      : folder_(node.state_directory / "gates" / pod_uid) {}

  // What the containers see as the volume.
  fs::path files() const { return folder_ / "files"; }
  bool is_at(const fs::path& target) const;
  // Makes the volume's folder a gate, unless it is one. A new gate is shut.
  void put_at(const fs::path& target) const;
  // Does nothing unless the volume's folder leads here.
  void take_from(const fs::path& target) const;

  bool is_open() const;
  // For as long as this process and its device both last. `process` is its folder in /proc.
  void open(const Descriptor& process, const Descriptor& network_namespace, const std::string& device) const;
  void shut() const;

 private:
  fs::path link() const { return folder_ / "alive/net/stat/../../../device/statistics/../../files"; }

  fs::path folder_;
};

// Whether a gate stands, or has stood, before the containers of this cgroup.
bool is_gated(const Cgroup& pod);
void mark_gated(const Cgroup& pod);
bool is_mount_point(const fs::path& path);

}  // namespace postern::kubernetes
