#include "agent/manager/pods/cluster.hpp"

#include <spdlog/spdlog.h>

#include "common/words.hpp"

namespace postern::kubernetes {
namespace {

// The watch process gives the API server 5 s.
constexpr std::chrono::seconds kUninstallCheckTimeout{7};

}  // namespace

Cluster::Cluster(Node& node, const AgentSettings& settings)
    : node_(node),
      settings_(settings),
      driver_(node.facilities().loop,
              {node, settings, view_, [this](Event event) { events_.raise(std::move(event)); }}),
      survey_timer_(node.facilities().loop) {
  node_.facilities().audit.observe(
      [this](const Subject& subject, const FlowEvent& event) { driver_.consider(subject.uid, event); });
  survey();
}

Cluster::~Cluster() {
  node_.facilities().audit.observe({});
}

void Cluster::report_registration(const std::string& trouble) {
  registration_trouble_ = printable(trouble);
}

bool Cluster::report_watch(const std::string& resource, const std::string& trouble) {
  const auto known = view_.troubles.find(resource);
  if (known == view_.troubles.end()) throw Error("there is no watch of {}", quote(resource));
  return std::exchange(known->second, trouble) != trouble;
}

void Cluster::lose_watch() {
  for (auto& [resource, trouble] : view_.troubles)
    trouble = "the process that watches the API server has ended";
  events_.cancel();
}

Async<> Cluster::await_end() {
  co_await changed_.wait([this] { return is_ending_; });
}

void Cluster::report_end(bool is_uninstalled) {
  if (!is_ending_) throw Error("the agent is not ending");
  is_uninstalled_ = is_uninstalled;
  changed_.notify();
}

Async<> Cluster::leave() {
  if (settings_.kubernetes->daemon_set.empty()) co_return;
  is_ending_ = true;
  changed_.notify();
  if (!co_await changed_.wait([this] { return is_uninstalled_.has_value(); }, kUninstallCheckTimeout))
    spdlog::warn("cannot tell whether postern is being uninstalled, so its sandboxes go on serving");
  if (is_uninstalled_.value_or(false)) co_await driver_.deny_all("Uninstalled", "postern is uninstalled");
}

// Once it has its lists, an agent can do its work while the API server is away.
std::string Cluster::why_unready() const {
  if (!view_.listed()) return "the API server has not answered yet: see the agent's log";
  return view_.knows_ranges ? registration_trouble_ : view_.why_ranges_unknown();
}

void Cluster::survey() {
  survey_timer_.start(2 * settings_.node.check_interval, [this] { survey(); });
  // If this one fails, the metric goes, instead of standing at its last value.
  coverage_.reset();
  if (!view_.listed()) return;
  CoreLink& core = node_.facilities().core;
  core.ask<&core::Pods::find_misplaced>();
  coverage_ = read_coverage(
      view_, settings_, [&](const core::PodQuestion& pod) { return core.ask<&core::Pods::inspect>(pod); },
      absences_);
  // The watch lags behind the kernel, so a gap gets its Event only when it is seen again.
  std::map<std::string, unsigned> sightings;
  for (const PodCoverage& pod : coverage_->pods) {
    if (pod.state == Cover::gap && (sightings[pod.uid] = sightings_[pod.uid] + 1) == 2)
      events_.raise({{pod.space, pod.name, pod.uid}, "CoverageGap", pod.detail});
  }
  sightings_ = std::move(sightings);
  // Its cgroup was made anew while no agent ran, or an earlier agent stopped it.
  for (const PodCoverage& gap : coverage_->pods) {
    const Pod* pod = view_.pods.find(gap.space, gap.name);
    if (gap.state != Cover::gap || !pod->mounts_volume) continue;
    try {
      driver_.close_if_loose(*pod);
    } catch (const Error& error) {
      spdlog::warn("pod {}/{}: {}", gap.space, gap.name, error.what());
    }
  }
}

}  // namespace postern::kubernetes
