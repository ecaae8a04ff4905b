// The names by which a cluster knows postern.
#pragma once

#include <string_view>

namespace postern::kube {

constexpr std::string_view kDriverName = "postern.dev";
constexpr std::string_view kPolicyVersion = "postern.dev/v1alpha1";
// Below the kubelet's folder of seccomp profiles, as a pod's `localhostProfile` names it.
constexpr std::string_view kSeccompProfile = "postern.dev/sandbox.json";

// Attributes of the volume.
constexpr std::string_view kPolicyAttribute = "policy";
constexpr std::string_view kSwitchAttribute = "switchTo";
constexpr std::string_view kSetAttribute = "set.";

// Annotations of the pod.
constexpr std::string_view kPolicyAnnotation = "postern.dev/policy";
constexpr std::string_view kRunAnnotation = "postern.dev/run-id";
constexpr std::string_view kSetAnnotation = "postern.dev/set.";

}  // namespace postern::kube
