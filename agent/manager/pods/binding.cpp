#include "agent/manager/pods/binding.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/policy/credential_secrets.hpp"
#include "common/words.hpp"
#include "kube-client/names.hpp"

namespace postern::kubernetes {
namespace {

bool declares(const Compiled& outline, const std::string& name) {
  return std::ranges::count(outline.declared, name) > 0;
}

}  // namespace

Volume read_volume(const Attributes& attributes) {
  Volume volume;
  for (const auto& [name, value] : attributes) {
    if (name == kube::kPolicyAttribute) {
      volume.policy = trim(value);
    } else if (name == kube::kSwitchAttribute) {
      for (const std::string_view policy : split(value, ", \t\r\n")) volume.switch_to.emplace_back(policy);
    } else if (name.starts_with(kube::kSetAttribute)) {
      volume.parameters[name.substr(kube::kSetAttribute.size())] = value;
    } else if (!name.starts_with("csi.storage.k8s.io/")) {
      throw Error("its volume has the unknown attribute {}{}: there are policy, switchTo and set.NAME",
                  quote(name),
                  suggest_name(name, std::array{kube::kPolicyAttribute, kube::kSwitchAttribute}));
    }
  }
  if (volume.policy.empty()) throw Error("its volume names no policy: set volumeAttributes.policy");
  return volume;
}

Binding binding_in(const Attributes& annotations) {
  Binding binding;
  for (const auto& [name, value] : annotations) {
    if (name == kube::kPolicyAnnotation) binding.policy = trim(value);
    if (name == kube::kRunAnnotation) binding.run_id = trim(value);
    if (name.starts_with(kube::kSetAnnotation))
      binding.parameters[name.substr(kube::kSetAnnotation.size())] = value;
  }
  return binding;
}

void require_allowed(const Binding& binding, const Volume& volume) {
  // A parameter can widen a rule, so setting one is a switch too.
  const bool stays = binding.policy_in(volume) == volume.policy && binding.parameters.empty();
  if (!stays && binding.policy.empty())
    throw Error("a parameter can be set only together with a policy that the volume's switchTo lists");
  if (!stays && std::ranges::count(volume.switch_to, binding.policy) == 0) {
    throw Error("the policy {} is not in the volume's switchTo, which lists [{}]", quote(binding.policy),
                printable(fmt::format("{}", fmt::join(volume.switch_to, ", "))));
  }
  for (const auto& [name, value] : binding.parameters) {
    const auto fixed = volume.parameters.find(name);
    if (fixed != volume.parameters.end() && fixed->second != value)
      throw Error("the parameter {} is fixed by the volume", quote(name));
  }
}

Parameters parameters_for(const Compiled& outline, const Volume& volume, const Binding& binding) {
  Parameters parameters = volume.parameters;
  parameters.insert(binding.parameters.begin(), binding.parameters.end());
  std::erase_if(parameters, [&](const auto& parameter) { return !declares(outline, parameter.first); });
  return parameters;
}

void require_declared(const Compiled& outline, const Parameters& parameters) {
  for (const auto& [name, value] : parameters) {
    if (!declares(outline, name))
      throw Error("the policy {} has no parameter {}", outline.policy.name, quote(name));
  }
}

Secrets secrets_for(const std::vector<Credential>& credentials, const Secrets& offered, const Secrets& holds,
                    std::string& complaints) {
  Secrets secrets;
  for (const Credential& credential : credentials) {
    for (const std::string& name : secrets_of(credential)) {
      const auto found = offered.find(name);
      const bool absent = found == offered.end() || trim(found->second.reveal()).empty();
      if (absent && !holds.contains(name)) {
        throw Error(
            "the credential {} needs the secret {}: give that key a value in the Secret that the volume's "
            "nodePublishSecretRef names",
            quote(credential.name), quote(name));
      }
      try {
        secrets[name] = absent ? Secret() : clean_secret(name, found->second.reveal());
      } catch (const Error& error) {
        if (!holds.contains(name)) throw;
        secrets[name] = holds.at(name);
        complaints +=
            fmt::format("{}{}, so its last value stays", complaints.empty() ? "" : "; ", error.what());
      }
    }
  }
  return secrets;
}

}  // namespace postern::kubernetes
