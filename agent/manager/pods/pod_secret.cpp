// The deadline for a pod's Secret. Of a deletion, the kubelet tells nothing: it only stops sending the
// values.
#include <algorithm>

#include "agent/manager/pods/pod_sandbox.hpp"

namespace postern::kubernetes {

void PodSandbox::save_deadline() const {
  if (!record_.has_secret || sandbox() == nullptr) return;
  around_.ask<&core::Pods::note_unsent_for>(record_.id.uid,
                                            std::chrono::floor<std::chrono::milliseconds>(unsent_for_));
}

bool PodSandbox::expects_secret() const {
  if (!around_.view.troubles.at("pods").empty()) return false;
  // The kubelet sends nothing while it pulls the first image, and only the pause process runs, or a runtime's
  // own.
  const Pod* pod = around_.view.find(record_.id);
  return pod == nullptr || pod->phase != "Pending" || !pod->running.empty() || sandbox() == nullptr ||
         (!record_.stack && around_.ask<&core::Pods::has_several_processes>(record_.id.uid));
}

bool PodSandbox::uses_published_secret() const {
  return serving() != nullptr &&
         std::ranges::any_of(serving()->record().settings.secrets, [&](const auto& secret) {
           return !secret.second.empty() && !given_.contains(secret.first);
         });
}

bool PodSandbox::overdue() const {
  return unsent_for_ > around_.settings.kubernetes->republish_limit;
}

void PodSandbox::await_secret() {
  if (!record_.has_secret) return;
  const Clock::time_point since = std::exchange(counted_until_, Clock::now());
  if (expects_secret()) unsent_for_ += counted_until_ - since;
  if (overdue()) {
    published_.clear();
    if (uses_published_secret()) reconcile();
  }
  save_deadline();
}

}  // namespace postern::kubernetes
