// The pod's device that is bound to one sandbox: its programs, its maps and its namespaces.
//
// All of it outlives the agent. The maps are pinned, and the namespaces are bind mounts.
#pragma once

#include <map>

#include "agent/core/datapath/packet/namespaces.hpp"
#include "agent/core/datapath/packet/tc_hook.hpp"
#include "agent/core/settings.hpp"

namespace postern {

// Its calls throw Error.
class HeldDevice {
 public:
  // Takes over what is pinned, if anything is.
  HeldDevice(const CoreSettings& node, std::uint64_t sandbox);

  bool is_bound() const { return static_cast<bool>(namespaces_.pod); }
  const Namespaces& namespaces() const { return namespaces_; }
  const postern_binding& binding() const { return binding_; }
  // Empty if none is bound, or the runtime or the CNI has taken it away.
  std::string name() const;
  Descriptor open_map(std::string_view name) const;

  // In place of any earlier device. It denies everything until write().
  void bind(const Descriptor& pod, const PodLink& link, std::uint32_t tap, std::uint32_t mark);
  // The device keeps its programs, and they deny everything.
  void unbind();
  // The names of the programs that are not in place, in any version. None if the device has gone.
  std::vector<std::string> missing() const;
  // Attaches today's programs, unless this object has done so and they are still in place.
  void ensure();
  void write(const postern_sandbox& record);

 private:
  std::vector<TcHook> hooks() const;
  // By name; 0 for one that is not in place.
  std::map<std::string, std::uint32_t> attached() const;
  void install();

  const CoreSettings& node_;
  fs::path pins_;
  fs::path mounts_;
  Namespaces namespaces_;
  postern_binding binding_{};
  std::map<std::string, std::uint32_t> installed_;
};

}  // namespace postern
