// Fills, gates and removes the folders of pods' volumes. No request touches another driver's volume.
#pragma once

#include "agent/core/files/trust_files.hpp"
#include "agent/core/pods/gate.hpp"
#include "agent/core/pods/volume_id.hpp"

namespace postern::core {

struct VolumeFacts {
  fs::path folder;
  bool is_noted = false;  // the kubelet has noted that it is postern's
  bool has_gate = false;
  bool is_link = false;
};

class Volumes {
 public:
  using VolumeId = kubernetes::VolumeId;

  explicit Volumes(const CoreSettings& settings) : settings_(settings) {}

  VolumeFacts find(const VolumeId& volume) const;
  void put_gate(const VolumeId& volume) const;
  void take_gate(const VolumeId& volume) const;
  // As shut_volume().
  void shut(const VolumeId& volume) const;
  void remove(const VolumeId& volume) const;

  // A gated pod's files are behind its gate.
  void write_trust(const VolumeId& volume, bool is_gated, const TrustFiles& files) const;
  void write_status(const VolumeId& volume, bool is_gated, const std::string& text) const;
  std::optional<std::string> read_status(const VolumeId& volume, bool is_gated) const;

 private:
  kubernetes::Gate gate_of(const VolumeId& volume) const { return {settings_, volume.pod_uid}; }
  fs::path files_of(const VolumeId& volume, bool is_gated) const;

  const CoreSettings& settings_;
};

}  // namespace postern::core
