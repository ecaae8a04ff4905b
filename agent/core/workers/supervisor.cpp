#include "agent/core/workers/supervisor.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "agent/core/workers/draining.hpp"
#include "common/host/unix_socket.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// A worker that lasted this long is restarted at once. Otherwise the wait doubles, between these bounds.
constexpr auto kSteady = 10s;
constexpr std::chrono::milliseconds kMinBackoff = 100ms;
constexpr std::chrono::milliseconds kMaxBackoff = 30s;

}  // namespace

Supervisor::Supervisor(EventLoop& loop, WorkerTemplate& origin, Journal& journal, const Cgroup& cgroup,
                       fs::path directory, WorkerLink::Demand demand)
    : loop_(loop),
      origin_(origin),
      journal_(journal),
      cgroup_(cgroup),
      directory_(std::move(directory)),
      demand_(std::move(demand)),
      restart_timer_(loop) {
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) {
    if (const auto worker = pid(lane)) outdated_[lane] = !origin_.is_current(*worker);
  }
}

fs::path Supervisor::lane_cgroup(std::uint32_t lane) const {
  return cgroup_.path() / fmt::format("lane{}", lane);
}

fs::path Supervisor::lane_socket(std::uint32_t lane) const {
  return directory_ / fmt::format("lane{}.sock", lane);
}

std::optional<pid_t> Supervisor::pid(std::uint32_t lane) const {
  const std::string list = try_read_file(lane_cgroup(lane) / "cgroup.procs").value_or("");
  return list.empty() ? std::nullopt : std::optional(std::stoi(list));
}

void Supervisor::assign(Duty duty) {
  duty_ = std::move(duty);
  // Where the memory controller is not enabled, the worker's own RLIMIT_DATA is the only limit.
  if (cgroup_.read("memory.max")) {
    check(cgroup_.write("memory.max", fmt::format("{}M", duty_->memory_mib)) ? 0 : -1,
          "limit the worker's memory");
    cgroup_.write("memory.swap.max", "0");
    cgroup_.write("memory.oom.group", "1");
  }
  // Only one worker at a time may give out names, so the old one is told first. The listeners stay open
  // here, and connections wait in them.
  drain(1 - duty_->lane);
  serve();
}

bool Supervisor::offer(std::uint32_t lane, const Secret& configuration) {
  return try_request(lane, MessageType::configure, configuration.reveal());
}

void Supervisor::drain(std::uint32_t lane) {
  const Secret& whole = duty_->configuration;
  if (offer(lane, whole) ||
      (outdated_[lane] && offer(lane, encode(for_open_flows(decode_configuration(whole.reveal())))))) {
    if (!try_request(lane, MessageType::drain, "")) kill(lane);
  } else if (outdated_[lane]) {
    journal_.note({.action = "worker-exit", .detail = "it is too old to judge its flows by this update"});
    cut_flows(lane, false);
    kill(lane);
  }
}

// A policy that allows nothing makes a worker cut its flows, and give each its record. It has no field that
// an outdated worker lacks.
void Supervisor::cut_flows(std::uint32_t lane, bool ending) {
  if (!duty_ || !links_[lane]) return;
  const Configuration last = decode_configuration(duty_->configuration.reveal());
  offer(lane, encode({.authority_certificate = last.authority_certificate,
                      .authority_key = last.authority_key,
                      .upstream_authorities = last.upstream_authorities,
                      .synthetic = last.synthetic,
                      .ending = ending,
                      .limits = last.limits}));
}

void Supervisor::serve() {
  restart_timer_.cancel();
  try {
    if (!offer(duty_->lane, duty_->configuration)) {
      kill(duty_->lane);
      spawn();
    }
    trouble_.clear();
  } catch (const Error& error) {
    restart_later(error.what());
    throw;
  }
}

void Supervisor::connect(std::uint32_t lane) {
  Descriptor socket = connect_to(lane_socket(lane), SOCK_NONBLOCK);
  check(socket.get(), "reach the worker");
  links_[lane] = std::make_unique<WorkerLink>(
      loop_, std::move(socket),
      WorkerLink::Handlers{[this] { journal_.collect(); },
                           [this, lane](const std::string& cause) { lose(lane, cause); }, demand_});
}

// False if the lane has no worker, had one that failed and is now dead, or has an outdated one that refuses.
bool Supervisor::try_request(std::uint32_t lane, MessageType type, std::string_view body) {
  if (!links_[lane] && !fs::exists(lane_cgroup(lane))) return false;
  try {
    if (!links_[lane]) connect(lane);
    links_[lane]->request(type, body);
    return true;
  } catch (const Error& error) {
    if (outdated_[lane] && dynamic_cast<const WorkerRefusal*>(&error) != nullptr) return false;
    journal_.note({.action = "worker-exit", .detail = error.what()});
    kill(lane);
    return false;
  }
}

void Supervisor::spawn() {
  const std::uint32_t lane = duty_->lane;
  spawned_ = std::chrono::steady_clock::now();
  try {
    {
      // The control socket must be the worker's alone, or connecting to a dead one would succeed.
      const Cgroup cgroup = Cgroup::make(lane_cgroup(lane));
      const Descriptor state = journal_.open_state_file();
      const Descriptor control = listen_at(lane_socket(lane));
      std::vector<int> descriptors{cgroup.fd(), duty_->dial_namespace, state.get(), control.get()};
      for (const Descriptor& socket : duty_->listeners->sockets()) descriptors.push_back(socket.get());
      // Its heap runs out first, and it sheds flows, before the cgroup's limit would kill it.
      origin_.spawn({journal_.subject().id, lane, duty_->memory_mib / 4 * 3}, descriptors);
    }
    connect(lane);
    links_[lane]->request(MessageType::configure, duty_->configuration.reveal());
  } catch (const Error&) {
    kill(lane);
    throw;
  }
  journal_.note({.action = "worker-start", .detail = fmt::format("process {}", pid(lane).value_or(0))});
}

void Supervisor::kill(std::uint32_t lane) {
  links_[lane].reset();
  outdated_[lane] = false;
  if (!fs::exists(lane_cgroup(lane))) return;
  Cgroup::destroy(lane_cgroup(lane));
  journal_.collect_all();
  if (const std::uint64_t open = journal_.state().open_flows(lane); open > 0) {
    journal_.note(
        {.action = "flows-cut", .detail = "they ended with their worker, and have no record", .count = open});
  }
}

void Supervisor::lose(std::uint32_t lane, const std::string& cause) {
  const bool served = duty_ && duty_->lane == lane;
  journal_.note({.action = "worker-exit", .detail = served ? cause : "it had been replaced"});
  links_[lane].reset();
  if (served) restart_later("the worker ended: " + cause);
  kill(lane);
}

void Supervisor::restart_later(const std::string& cause) {
  if (std::chrono::steady_clock::now() - spawned_ > kSteady) backoff_ = 0ms;
  trouble_ = fmt::format("{}; the next starts after {} ms", cause, backoff_.count());
  journal_.note({.action = "worker-restart", .detail = trouble_});
  restart_timer_.start(backoff_, [this] {
    ++restarts_;
    serve();
  });
  backoff_ = std::clamp(backoff_ * 2, kMinBackoff, kMaxBackoff);
}

void Supervisor::stop() {
  restart_timer_.cancel();
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) cut_flows(lane, true);
  duty_.reset();
  trouble_.clear();
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) kill(lane);
}

}  // namespace postern
