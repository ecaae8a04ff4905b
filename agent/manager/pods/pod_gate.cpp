// Has a gated pod's sandbox held once its runtime has made one, and then has the gate opened.
#include "agent/manager/pods/pod_sandbox.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::kubernetes {
namespace {

constexpr std::chrono::seconds kRuntimeTimeout{30};
// If a sentry dies during `runsc start`, its shim waits for ever, and the pod can neither start nor be
// deleted.
constexpr std::chrono::seconds kKillDelay{10};

}  // namespace

bool PodSandbox::follow_runtime(Sandbox& sandbox) {
  if (!starting_) starting_ = Starting{};
  std::string why =
      record_.stack == Stack::kata
          ? "no virtual machine is joined to its device by tc filters, as in Kata's model tcfilter"
          : "its runtime is not gVisor, or is slow to start. If it shares the host's network stack, list its "
            "class in runtimeClasses; if it is Kata, in kataClasses";
  try {
    // A gate that is open with no namespace on record was left by an agent whose state is lost.
    const bool shuts_first = sandbox.record().network_namespace == 0;
    auto runtime =
        around_.ask<&core::Gates::follow>(record_.id.uid, cgroup_id_, record_.host_users, shuts_first);
    if (runtime.is_settled) {
      starting_.reset();
      return true;
    }
    if (runtime.network_namespace && hold_or_open(sandbox, std::move(runtime), why)) return false;
  } catch (const Error& error) {
    why = error.what();
  }
  if (Clock::now() - starting_->since > kRuntimeTimeout)
    set_problem("GateShut", "no container can start, since " + why);
  return false;
}

bool PodSandbox::hold_or_open(Sandbox& sandbox, core::GatedRuntime runtime, std::string& why) {
  const std::uint64_t number = namespace_number(path_of(runtime.network_namespace.get()));
  if (runtime.is_bound && number == sandbox.record().network_namespace) {
    why = "its sandbox is not in force yet: see its other Events";
    if (!may_open_ || (is_stepping_ && !is_minting_) || !runtime.has_programs || !sandbox.status().worker_pid)
      return false;
    for (const char* reason : {"GateShut", "SandboxEnded"}) set_problem(reason, "");
    report();
    return around_.ask<&core::Gates::open>(record_.id.uid, cgroup_id_);
  }
  if ((runtime.has_link || runtime.is_bound) && std::exchange(starting_->tried, number) != number) {
    new_network_ = {.found = std::move(runtime.network_namespace), .ipv6_only = !runtime.has_v4};
    reconcile();
    return false;
  }
  // The kubelet makes another.
  why = runtime.has_link ? "its sandbox could not be held: " + trouble_
                         : "gVisor took its addresses before the agent saw them";
  const Clock::time_point lost = starting_->lost.try_emplace(number, Clock::now()).first->second;
  if (Clock::now() - lost < kKillDelay) return false;
  set_problem(runtime.has_link ? "GateShut" : "SandboxEnded", why + ", so that sandbox is ended");
  around_.ask<&core::Pods::kill>(record_.id.uid);
  return false;
}

}  // namespace postern::kubernetes
