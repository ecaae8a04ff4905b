// What a pod's volume allows, what the pod is bound to, and what that means for its sandbox.
#pragma once

#include "agent/manager/lifecycle/settings.hpp"
#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

// It cannot change while the pod lives.
struct Volume {
  std::string policy;
  Parameters parameters;
  std::vector<std::string> switch_to;
};

void json_fields(Volume& volume, auto& visit) {
  visit("policy", volume.policy), visit("parameters", volume.parameters), visit("switchTo", volume.switch_to);
}

// Throws Error on an unknown attribute.
Volume read_volume(const Attributes& attributes);

struct Binding {
  std::string policy;     // empty: the volume's
  Parameters parameters;  // beside the volume's
  std::string run_id;

  const std::string& policy_in(const Volume& volume) const { return policy.empty() ? volume.policy : policy; }
  bool same_rules(const Binding& other) const {
    return policy == other.policy && parameters == other.parameters;
  }
  bool operator==(const Binding&) const = default;
};

void json_fields(Binding& binding, auto& visit) {
  visit("policy", binding.policy), visit("parameters", binding.parameters), visit("runId", binding.run_id);
}

Binding binding_in(const Attributes& annotations);
// Throws Error unless the volume allows it.
void require_allowed(const Binding& binding, const Volume& volume);

// Those that the policy declares. One that an edit has dropped must not keep the edit from taking effect.
Parameters parameters_for(const Compiled& outline, const Volume& volume, const Binding& binding);
// For a binding that is new: throws Error, since such a parameter is most likely misspelt.
void require_declared(const Compiled& outline, const Parameters& parameters);

// A value for each secret that the policy names, from `offered`. If the sandbox `holds` one already, a key
// that is empty or gone revokes it, and a malformed one leaves it and adds to `complaints`. Otherwise
// either throws Error.
Secrets secrets_for(const std::vector<Credential>& credentials, const Secrets& offered, const Secrets& holds,
                    std::string& complaints);

}  // namespace postern::kubernetes
