#include "agent/core/requests/workloads.hpp"

#include <sys/eventfd.h>

#include "common/host/network_namespace.hpp"

namespace postern::core {
namespace {

constexpr std::chrono::seconds kMaxProgramLoad{30};
constexpr std::chrono::milliseconds kSurroundingsLife{100};
// The next survey looks through the rest.
constexpr std::size_t kMaxProcessesForNamespace = 256;

}  // namespace

std::optional<CgroupInfo> Workloads::find_again(std::uint64_t id, const fs::path& cgroup) const {
  if (kernel_.is_held(id)) {
    const Cgroup& held = kernel_.held(id).cgroup;
    return held.exists() ? std::optional(info_of(held)) : std::nullopt;
  }
  const std::optional<CgroupInfo> found = find(cgroup);
  return found && found->id == id ? found : std::nullopt;
}

Descriptor Workloads::open_namespace(std::uint64_t sandbox, const fs::path& path) const {
  permits_.require(kernel_.held(sandbox).cgroup, path);
  return open_network_namespace(path);
}

Descriptor Workloads::find_namespace(std::uint64_t sandbox, const fs::path& path,
                                     std::uint64_t number) const {
  const Cgroup& cgroup = kernel_.held(sandbox).cgroup;
  if (permits_.allows(cgroup, path) && namespace_number(path) == number) return open_network_namespace(path);
  if (Descriptor own = own_network_namespace(); namespace_number(path_of(own.get())) == number) return own;
  return postern::find_namespace(cgroup.processes(kMaxProcessesForNamespace), number);
}

SurveyRequest Workloads::request_for(const HeldSandbox& held, SurveyOrder order) {
  SurveyRequest request{.cgroup = held.cgroup.duplicate(),
                        .cgroup_name = held.cgroup.name(),
                        .caller = order.caller,
                        .init = order.init,
                        .network_namespace = order.network_namespace,
                        .claims = order.claims};
  if (order.searches_sockets) request.sockets = held.enforcement->search_sockets(order.resets);
  if (!order.judges_powers) return request;
  if (!surroundings_ || !order.is_routine || SurveyClock::now() - surroundings_read_ > kSurroundingsLife) {
    surroundings_.emplace();
    surroundings_read_ = SurveyClock::now();
  }
  request.powers = PowerCriteria{.family_guard = kernel_.datapath().has_family_guard(),
                                 .secrets = private_directory(settings_),
                                 .fingerprint_key = settings_.fingerprint_key_file,
                                 .files = std::move(order.files),
                                 .user_namespace = surroundings_->user_namespace(),
                                 .daemons = surroundings_->daemons(),
                                 .ancestors = surroundings_->cgroups_from(held.cgroup.path().parent_path()),
                                 .network_owner = order.network_owner};
  return request;
}

Async<Survey> Workloads::survey(std::uint64_t sandbox, SurveyOrder order) {
  HeldSandbox& held = kernel_.held(sandbox);
  std::stop_source& stop = held.surveys[order.is_for_change ? 1 : 0];
  std::exchange(stop, {}).request_stop();
  return run(request_for(held, std::move(order)), stop.get_token());
}

// Nothing waits for the thread, which may be stuck on a lock that the workload holds.
Async<Survey> Workloads::run(SurveyRequest request, std::stop_token stop) {
  if (!request.cgroup.populated()) co_return survey_workload(request, {}, stop);
  const SurveyClock::time_point started = SurveyClock::now();
  const bool loads = request.sockets && search_ready_at() == SurveyClock::time_point();
  std::packaged_task<Survey()> work(
      [request = std::move(request), stop, started, loads, ready_at = search_ready_at_]() mutable {
        if (loads) {
          SocketSearch::reads_kernel();
          *ready_at = std::min(started + kMaxProgramLoad, SurveyClock::now());
        }
        Survey survey = survey_workload(request, request.cgroup.threads(), stop);
        const SurveyClock::time_point ended = SurveyClock::now();
        survey.elapsed = ended - std::clamp(ready_at->load(), started, ended);
        return survey;
      });
  std::future<Survey> result = work.get_future();
  const auto done = std::make_shared<Descriptor>(check(::eventfd(0, EFD_CLOEXEC), "start a survey"));
  if (loads) *search_ready_at_ = started + kMaxProgramLoad;
  threads_.run(std::packaged_task<void()>([work = std::move(work), done]() mutable {
    work();
    ::eventfd_write(done->get(), 1);
  }));
  co_await readable(loop_, done->get());
  co_return result.get();
}

std::string Workloads::choose_witness(std::uint64_t sandbox, pid_t init) {
  HeldSandbox& held = kernel_.held(sandbox);
  held.witness = {};
  return held.witness.follow(held.cgroup, init);
}

bool Workloads::keep_witness(std::uint64_t sandbox) {
  std::erase_if(kept_witnesses_, [](const auto& entry) { return entry.second.trouble().empty(); });
  if (!kernel_.is_held(sandbox) || kernel_.held(sandbox).witness.trouble().empty()) return false;
  kept_witnesses_[sandbox] = std::exchange(kernel_.held(sandbox).witness, {});
  return true;
}

std::string Workloads::witness_trouble(std::uint64_t sandbox) const {
  const auto found = kept_witnesses_.find(sandbox);
  return found == kept_witnesses_.end() ? "" : found->second.trouble();
}

}  // namespace postern::core
