#include "agent/manager/pods/driver.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "agent/manager/pods/checks.hpp"
#include "agent/manager/pods/resolvers.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kMinHuntPause = 10ms;

Identity pod_in(const Attributes& attributes) {
  const auto attribute = [&](std::string_view name) {
    const auto found = attributes.find(fmt::format("csi.storage.k8s.io/{}", name));
    if (found == attributes.end())
      throw Error("the kubelet did not say which pod it is: the CSIDriver needs podInfoOnMount: true");
    return found->second;
  };
  if (attribute("ephemeral") != "true")
    throw Error("the volume must be inline in the pod, not a PersistentVolume");
  return {attribute("pod.namespace"), attribute("pod.name"), attribute("pod.uid")};
}

}  // namespace

Driver::Driver(EventLoop& loop, PodFacilities around)
    : around_(std::move(around)),
      facts_(around_.ask<&core::Pods::open>()),
      changes_watch_(loop, facts_.changes.get()),
      hunt_timer_(loop),
      sweep_timer_(loop) {
  watch_changes();
  for (const auto& [id, sandbox] : around_.node.sandboxes()) {
    std::shared_ptr<PodSandbox> pod = PodSandbox::adopt(around_, *sandbox);
    if (!pod) continue;
    const std::string uid = pod->record().id.uid;
    around_.ask<&core::Pods::watch>(uid);
    pods_.emplace(uid, std::move(pod));
  }
  sweep();
}

void Driver::watch_changes() {
  changes_watch_.when_readable([this] {
    std::array<char, 4096> events;
    while (::read(facts_.changes.get(), events.data(), events.size()) > 0) {
    }
    watch_changes();
    look_at_all();
  });
}

std::optional<CgroupRef> Driver::cgroup_of(const std::string& uid) const {
  const auto found = around_.ask<&core::Pods::find>(uid);
  return found ? std::make_optional<CgroupRef>(around_.node.facilities().core, *found) : std::nullopt;
}

// After a reboot, or with a cgroup made anew, a first publish looks like a repeat. Only the kernel can tell.
bool Driver::still_enforced(PodSandbox& pod, const CgroupRef& cgroup) const {
  const std::shared_ptr<Sandbox> sandbox = pod.sandbox();
  if (!sandbox || pod.cgroup_id() != cgroup.id() || !sandbox->check()) return false;
  const auto kernel = around_.ask<&core::Pods::inspect>(core::PodQuestion{pod.record().id.uid});
  return kernel && kernel->cgroup == cgroup.id() && kernel->missing.empty();
}

Async<> Driver::publish(Publication publication) {
  const Identity id = pod_in(publication.attributes);
  const core::VolumeFacts volume = around_.ask<&core::Volumes::find>(publication.volume);
  if (publication.volume.pod_uid != id.uid) throw Error("the volume's folder is another pod's");
  require_plain_name(id.space);
  require_plain_name(id.name);
  const Turn turn = co_await turns_.take(id.uid);
  const std::optional<CgroupRef> cgroup = cgroup_of(id.uid);
  if (!cgroup)
    throw NotYet("it has no cgroup below {}: the kubelet needs cgroup v2, and cgroupsPerQOS",
                 facts_.root.native());
  if (stopped_.contains(id.uid) || around_.ask<&core::Pods::is_stopped>(id.uid)) {
    // Told of a failure, the kubelet would remove the link.
    around_.ask<&core::Volumes::shut>(publication.volume);
  } else if (const auto known = pods_.find(id.uid); known != pods_.end()) {
    if (known->second->record().target != volume.folder)
      throw Error("it has several postern volumes, and can have only one policy");
    co_await republish(known->second, publication, *cgroup);
  } else {
    // The CSI process's word alone closes no pod. The API server may be away, so the kubelet's note counts
    // too.
    const Pod* pod = around_.view.find(id);
    if (pod != nullptr && pod->volumes == 0) throw Error("its spec has no postern volume");
    if ((pod != nullptr || volume.is_noted) && cgroup->populated() &&
        !around_.node.sandboxes().contains(cgroup->id())) {
      around_.raise({id, "CoverageGap", "the pod had processes before it was enforced"});
      co_await close_pod(around_.node, id, *cgroup);
    }
    co_await admit(publication, id, *cgroup);
  }
}

Async<> Driver::republish(std::shared_ptr<PodSandbox> pod, const Publication& publication,
                          const CgroupRef& cgroup) {
  const Identity id = pod->record().id;
  if (pod->record().stack) around_.ask<&core::Volumes::put_gate>(publication.volume);
  if (!pod->sandbox() || pod->cgroup_id() != cgroup.id() ||
      pod->sandbox()->record().phase != Phase::serving) {
    // The kubelet does not wait for this answer, so the pod is held whatever may be wrong with its policy.
    around_.ask<&core::Pods::watch>(id.uid);
    pod->enrol_again(cgroup);
  }
  try {
    pod->republish(publication.secrets, publication.tokens);
  } catch (const Error& error) {
    // Told of a failure, the kubelet may take the folder from under the running pod.
    spdlog::warn("pod {}/{}: {}", id.space, id.name, error.what());
  }
  co_await pod->settle();
  if (!stopped_.contains(id.uid) && !still_enforced(*pod, cgroup))
    throw Error("its programs cannot be attached again: see `postern status`");
}

// The agent's own pod is always among the node's.
void Driver::require_fit_runtime(const Pod& pod, bool is_gated) {
  std::vector<std::string> not_crio;
  std::vector<std::string> well_placed;
  for (const auto& [key, other] : around_.view.pods.objects) {
    if (is_gated) not_crio.push_back(other.id.uid);
    if (other.runtime_class.empty() || other.runtime_class == pod.runtime_class)
      well_placed.push_back(other.id.uid);
  }
  around_.ask<&core::Pods::find_misplaced>();
  around_.ask<&core::Pods::require_fit_runtime>(not_crio, well_placed);
}

Async<> Driver::admit(const Publication& publication, const Identity& id, const CgroupRef& cgroup) {
  const core::VolumeFacts place = around_.ask<&core::Volumes::find>(publication.volume);
  const Volume volume = read_volume(publication.attributes);
  if (!publication.read_only) throw Error("its volume must have readOnly: true, beside the driver's name");
  const Pod* pod = around_.view.find(id);
  if (pod == nullptr) {
    const std::string& trouble = around_.view.troubles.at("pods");
    throw NotYet("its spec is not known: {}",
                 trouble.empty() ? fmt::format("the API server has no such pod on the node {}",
                                               around_.settings.node.name)
                                 : trouble);
  }
  if (const std::string why = around_.view.why_ranges_unknown(); !why.empty()) throw NotYet("{}", why);
  const std::optional<Stack> stack = stack_of(*pod, *around_.settings.kubernetes);
  if (const std::string causes =
          why_not_holdable(*pod, around_.settings, around_.has_family_guard(), stack.has_value());
      !causes.empty())
    throw Error("{}", causes);
  require_fit_runtime(*pod, stack.has_value());
  const NodeResolvers resolvers =
      node_resolvers(*around_.settings.kubernetes, around_.ask<&core::Pods::resolvers>());
  // The kubelet may take a volume with a gate for published, and start containers whatever the answer is. So
  // that gate stays until the pod is held.
  if (place.has_gate && !stack)
    throw Error("it was gated, and the node's settings no longer say so: delete it");
  if (stack) {
    around_.ask<&core::Volumes::put_gate>(publication.volume);
  } else if (place.is_link) {
    // A pod that was stopped before a reboot gets another try.
    around_.ask<&core::Volumes::remove>(publication.volume);
  }

  const auto added =
      std::make_shared<PodSandbox>(around_,
                                   PodRecord{.id = id,
                                             .target = place.folder,
                                             .volume = volume,
                                             .host_users = pod->host_users,
                                             .has_secret = pod->has_secret,
                                             .resolvers = resolvers_for(*pod, resolvers),
                                             .search_domains = search_domains_for(*pod, resolvers),
                                             .stack = stack},
                                   publication.secrets, publication.tokens);
  std::exception_ptr failure;
  try {
    co_await added->enrol(cgroup);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (failure) {
    if (const auto sandbox = added->sandbox()) co_await around_.node.remove(sandbox, false);
    if (!place.has_gate) around_.ask<&core::Volumes::remove>(publication.volume);
    std::rethrow_exception(failure);
  }
  around_.ask<&core::Pods::watch>(id.uid);
  pods_.emplace(id.uid, added);
  added->reconcile();
  if (cgroup.populated()) look_at(*added);
  co_await added->settle();
}

Async<> Driver::unpublish(VolumeId volume) {
  const fs::path target = around_.ask<&core::Volumes::find>(volume).folder;
  const std::string& uid = volume.pod_uid;
  // A first publish may be waiting for a provider.
  if (const auto cgroup = cgroup_of(uid); cgroup && turns_.is_taken(uid) && !pods_.contains(uid))
    around_.node.facilities().turns.cancel(std::to_string(cgroup->id()), "the volume has been unpublished");
  const Turn turn = co_await turns_.take(uid);
  if (const auto known = pods_.find(uid); known != pods_.end() && known->second->record().target == target) {
    const std::shared_ptr<PodSandbox> pod = known->second;
    pod->drop();
    co_await pod->settle();
    // If it still has processes, this leaves it closed.
    if (const auto sandbox = pod->sandbox()) co_await around_.node.remove(sandbox, false);
    forget(uid);
  }
  around_.ask<&core::Volumes::remove>(volume);
}

void Driver::close_if_loose(const Pod& pod) {
  const std::optional<CgroupRef> cgroup = cgroup_of(pod.id.uid);
  if (!cgroup) return;
  around_.ask<&core::Pods::find_misplaced>();
  if (const std::string why = around_.ask<&core::Pods::find_bypass>(pod.id.uid, pod.host_users).found;
      !why.empty()) {
    stop(pod.id, *cgroup, why);
  } else if (cgroup->populated()) {
    spawn(around_.node.facilities().loop, close_pod(around_.node, pod.id, *cgroup));
  }
}

void Driver::stop(const Identity& id, const CgroupRef& cgroup, const std::string& why) {
  const bool is_news = around_.ask<&core::Pods::stop>(id.uid, why);
  const std::string message = "the pod was killed, and cannot start again, since " + why;
  if (is_news) {
    spdlog::warn("pod {}/{}: {}", id.space, id.name, message);
    around_.raise({id, "CoverageGap", message});
  }
  if (const auto known = pods_.find(id.uid); known != pods_.end()) {
    stopped_.try_emplace(id.uid, why);
    hunted_since_.erase(id.uid);
    known->second->drop();
    around_.ask<&core::Volumes::shut>(known->second->record().volume_id());
  }
  if (const auto held = around_.node.sandboxes().find(cgroup.id()); held != around_.node.sandboxes().end())
    held->second->close(message);
}

void Driver::forget(const std::string& uid) {
  around_.ask<&core::Pods::forget>(uid);
  hunted_since_.erase(uid);
  stopped_.erase(uid);
  if (const auto known = pods_.extract(uid)) known.mapped()->drop();
}

// One pod's trouble must not keep the others waiting.
void Driver::each_pod(const std::function<void(PodSandbox&)>& task) {
  for (auto& [uid, pod] : pods_) {
    try {
      task(*pod);
    } catch (const Error& error) {
      pod->note_trouble(error.what());
    }
  }
}

void Driver::reconcile(const std::string& space) {
  for (const auto& [uid, pod] : pods_) {
    if (space.empty() || pod->record().id.space == space) pod->reconcile();
  }
}

Async<> Driver::deny_all(std::string reason, std::string why) {
  const auto pods = pods_;
  for (const auto& [uid, pod] : pods) pod->deny_for_good(reason, why);
  for (const auto& [uid, pod] : pods) co_await pod->settle();
}

void Driver::look_at(PodSandbox& pod) {
  const std::string& uid = pod.record().id.uid;
  if (stopped_.contains(uid)) {
    if (const auto cgroup = cgroup_of(uid)) stop(pod.record().id, *cgroup, stopped_.at(uid));
    return;
  }
  // Whatever fails below is tried again soon.
  if (hunted_since_.empty()) hunt_timer_.start(kMinHuntPause, [this] { hunt(); });
  hunted_since_.try_emplace(uid, PodSandbox::Clock::now());
  if (const auto sandbox = pod.sandbox(); sandbox == nullptr || !sandbox->cgroup().exists()) {
    if (auto cgroup = cgroup_of(uid); cgroup && cgroup->id() != pod.cgroup_id()) {
      around_.ask<&core::Pods::watch>(uid);
      pod.enrol_again(std::move(*cgroup));
    }
  }
  RuntimeSigns signs;
  if (const auto sandbox = pod.sandbox(); sandbox != nullptr && sandbox->cgroup().exists()) {
    signs = around_.ask<&core::Pods::find_bypass>(uid, pod.record().host_users);
    if (!signs.found.empty()) return stop(pod.record().id, sandbox->cgroup(), signs.found);
  }
  if (pod.follow_network() && !signs.starting) hunted_since_.erase(uid);
}

void Driver::look_at_all() {
  if (!pods_.empty()) around_.ask<&core::Pods::find_misplaced>();
  each_pod([this](PodSandbox& pod) { look_at(pod); });
}

// The kernel does not say when a process enters a namespace. It is a matter of moments after the first
// process of a pod, so the looks begin close together, and thin out.
void Driver::hunt() {
  each_pod([this](PodSandbox& pod) {
    if (hunted_since_.contains(pod.record().id.uid)) look_at(pod);
  });
  auto pause = std::chrono::milliseconds(200);
  for (const auto& [uid, since] : hunted_since_)
    pause = std::min(
        pause, std::chrono::duration_cast<std::chrono::milliseconds>(PodSandbox::Clock::now() - since) / 50);
  if (!hunted_since_.empty()) hunt_timer_.start(std::max(pause, kMinHuntPause), [this] { hunt(); });
}

void Driver::sweep() {
  sweep_timer_.start(around_.settings.node.check_interval, [this] { sweep(); });
  std::vector<std::string> ended;
  look_at_all();
  each_pod([&](PodSandbox& pod) {
    // Its volume may never be unpublished, and its secrets must not stay for that.
    const Identity& id = pod.record().id;
    if (pod.sandbox() == nullptr && around_.view.pods.listed && around_.view.find(id) == nullptr) {
      ended.push_back(id.uid);
      around_.ask<&core::Volumes::take_gate>(pod.record().volume_id());
    } else if (!stopped_.contains(id.uid)) {
      pod.tend();
    }
  });
  for (const std::string& uid : ended) forget(uid);
}

std::shared_ptr<PodSandbox> Driver::find(const std::string& space, const std::string& name) const {
  // An older pod of the same name may still be ending.
  const Pod* present = around_.view.pods.find(space, name);
  const auto found = present != nullptr ? pods_.find(present->id.uid) : pods_.end();
  if (found != pods_.end()) return found->second;
  if (!around_.view.pods.listed)
    throw Error("the node's pods are not known yet: {}", around_.view.troubles.at("pods"));
  throw NotFound("the pod {}/{} is not a sandbox on the node {}", printable(space), printable(name),
                 around_.settings.node.name);
}

void Driver::consider(const std::string& uid, const FlowEvent& event) {
  if (const auto found = pods_.find(uid); found != pods_.end()) found->second->consider(event);
}

std::size_t Driver::overdue() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(pods_, [](const auto& entry) { return entry.second->overdue(); }));
}

}  // namespace postern::kubernetes
