#include "agent/manager/workers/supervisor.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "agent/manager/workers/draining.hpp"
#include "common/host/unix_socket.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// A worker that lasted this long is restarted at once. Otherwise the wait doubles, between these bounds.
constexpr auto kSteady = 10s;
constexpr std::chrono::milliseconds kMinBackoff = 100ms;
constexpr std::chrono::milliseconds kMaxBackoff = 30s;
// With kWorkerTimeout, a hung worker is noticed within 14 s.
constexpr auto kProbeInterval = 4s;

}  // namespace

Supervisor::Supervisor(EventLoop& loop, CoreLink& core, std::uint64_t sandbox, Journal& journal,
                       fs::path directory, Handlers handlers)
    : loop_(loop),
      core_(core),
      sandbox_(sandbox),
      journal_(journal),
      directory_(std::move(directory)),
      handlers_(std::move(handlers)),
      probe_timer_(loop),
      restart_timer_(loop) {
  for (std::uint32_t lane = 0; lane < kLanes; ++lane)
    outdated_[lane] = core_.ask<&core::Workers::is_outdated>(sandbox_, lane);
}

fs::path Supervisor::lane_socket(std::uint32_t lane) const {
  return directory_ / fmt::format("lane{}.sock", lane);
}

std::optional<pid_t> Supervisor::pid(std::uint32_t lane) const {
  if (killed_at_[lane]) return std::nullopt;
  return core_.ask<&core::Workers::find>(sandbox_, lane).worker;
}

void Supervisor::assign(Duty duty) {
  duty_ = std::move(duty);
  ask();
}

void Supervisor::stop() {
  if (duty_) stopped_configuration_ = std::move(duty_->configuration);
  duty_.reset();
  failure_.clear();
  trouble_.clear();
  is_stopping_ = true;
  ask();
}

Async<> Supervisor::settle() {
  co_await progress_.wait([this, asked = asked_] { return done_ >= asked; });
}

void Supervisor::ask() {
  restart_timer_.cancel();
  if (is_settled()) unsettled_since_ = std::chrono::steady_clock::now();
  ++asked_;
  start_talking();
}

void Supervisor::start_talking() {
  probe_timer_.cancel();
  if (!std::exchange(is_talking_, true)) spawn(loop_, talk());
}

Async<> Supervisor::talk() {
  do {
    const std::uint64_t asked = asked_;
    try {
      if (is_settled()) {
        co_await probe();
      } else {
        if (is_stopping_) co_await stop_workers();
        if (duty_ && asked == asked_) co_await carry_out(*duty_, asked);
      }
    } catch (const std::exception& error) {
      spdlog::warn("sandbox {}: {}", journal_.subject().name, error.what());
      if ((duty_ || is_stopping_) && asked == asked_) restart_later(failure_ = error.what());
    }
    for (std::uint32_t lane = 0; lane < kLanes; ++lane) co_await reap(lane);
    // What was asked meanwhile may have cut this pass short, so only the next pass can answer for both.
    if (asked == asked_) done_ = asked;
  } while (!is_settled());
  is_talking_ = false;
  if (links_[0] || links_[1] || killed_at_[0] || killed_at_[1])
    probe_timer_.start(kProbeInterval, [this] { start_talking(); });
  progress_.notify();
  handlers_.settled();
}

Async<> Supervisor::stop_workers() {
  const Secret configuration = std::exchange(stopped_configuration_, {});
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) co_await cut_flows(lane, configuration, true);
  stopped_configuration_ = {};
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) kill(lane);
  is_stopping_ = false;
  failure_.clear();
  trouble_.clear();
}

Async<> Supervisor::carry_out(Duty duty, std::uint64_t asked) {
  core_.ask<&core::Workers::limit_memory>(sandbox_, duty.memory_mib);
  // An outdated worker has faults that today's has not. It serves only while the other lane is taken by a
  // worker that is still draining, and only while it can read the configuration.
  if (outdated_[duty.lane] &&
      !(pid(1 - duty.lane) && co_await try_request(duty.lane, MessageType::configure, duty.configuration))) {
    if (asked != asked_) co_return;
    kill(1 - duty.lane);
    co_await reap(1 - duty.lane);
    if (asked != asked_) co_return;
    // If the other lane is stuck, the outdated worker stays in this one, and is told or killed below.
    if (!is_dying(1 - duty.lane)) {
      handlers_.switching_lane();
      duty_->lane = duty.lane = 1 - duty.lane;
    }
  }
  const bool is_served = co_await try_request(duty.lane, MessageType::configure, duty.configuration);
  // Only one worker at a time may give out names, so the old one is told before a new one starts. The
  // listeners stay open here, and connections wait in them.
  co_await drain(1 - duty.lane, duty.configuration);
  if (!is_served) {
    if (asked != asked_) co_return;
    kill(duty.lane);
    // If drain() killed the other worker, that one should end before the new one gives out names.
    co_await reap(1 - duty.lane);
    co_await await_death(duty.lane);
    if (asked != asked_) co_return;
    co_await spawn_worker(duty);
  }
  spdlog::debug("sandbox {}: its worker has the configuration", journal_.subject().name);
  failure_.clear();
  trouble_.clear();
  if (const auto& link = links_[duty.lane]; link && !link->is_open())
    lose(duty.lane, "it left after its answer");
}

// The serving worker comes first, so that a hung one that drains does not delay the news of it.
Async<> Supervisor::probe() {
  const std::uint32_t serving = duty_ ? duty_->lane : 0;
  for (const std::uint32_t lane : {serving, 1 - serving}) {
    if (!links_[lane] || !is_settled()) continue;
    try {
      co_await request(lane, MessageType::wake, {});
    } catch (const ChildRefusal&) {
      // It is alive.
    } catch (const Error& error) {
      if (links_[lane]) lose(lane, error.what());
    }
  }
}

Async<> Supervisor::drain(std::uint32_t lane, const Secret& configuration) {
  bool is_told = co_await try_request(lane, MessageType::configure, configuration);
  if (!is_told && outdated_[lane]) {
    is_told = co_await try_request(lane, MessageType::configure,
                                   encode(for_open_flows(decode_configuration(configuration.reveal()))));
  }
  if (is_told) {
    if (!co_await try_request(lane, MessageType::drain, {})) kill(lane);
  } else if (outdated_[lane]) {
    journal_.note({.action = "worker-exit", .detail = "it is too old to judge its flows by this update"});
    co_await cut_flows(lane, configuration, false);
    kill(lane);
  }
}

// A policy that allows nothing makes a worker cut its flows, and give each its record. It has no field that
// an outdated worker lacks.
Async<> Supervisor::cut_flows(std::uint32_t lane, const Secret& configuration, bool ending) {
  if (configuration.empty() || !links_[lane]) co_return;
  const Configuration last = decode_configuration(configuration.reveal());
  co_await try_request(lane, MessageType::configure,
                       encode({.authority_certificate = last.authority_certificate,
                               .authority_key = last.authority_key,
                               .upstream_authorities = last.upstream_authorities,
                               .synthetic = last.synthetic,
                               .ending = ending,
                               .limits = last.limits}));
}

void Supervisor::connect(std::uint32_t lane) {
  Descriptor socket = connect_to(lane_socket(lane), SOCK_NONBLOCK);
  check(socket.get(), "reach the worker");
  const auto told = [this](const Message& message) {
    message.type == MessageType::demand ? handlers_.demanded(message.body.reveal()) : journal_.collect();
  };
  links_[lane] = std::make_shared<ChildLink>(
      loop_, std::move(socket), kWorkerBounds,
      ChildLink::Handlers{told, [this, lane](const std::string& cause) { lose(lane, cause); }});
}

Async<> Supervisor::request(std::uint32_t lane, MessageType type, Secret body) {
  if (!links_[lane]) connect(lane);
  // kill() may drop the link meanwhile.
  const std::shared_ptr<ChildLink> link = links_[lane];
  try {
    co_await link->request(type, std::move(body), kWorkerTimeout);
  } catch (const ChildRefusal& refusal) {
    throw ChildRefusal("the worker refused: {}", refusal.what());
  }
}

// False if the lane has no worker, had one that failed and has been killed, or has an outdated one that
// refuses.
Async<bool> Supervisor::try_request(std::uint32_t lane, MessageType type, Secret body) {
  if (killed_at_[lane] || (!links_[lane] && !core_.ask<&core::Workers::find>(sandbox_, lane).exists))
    co_return false;
  // The name only words a refusal, and an outdated worker may not know the field.
  if (outdated_[lane] && type == MessageType::configure) {
    Configuration configuration = decode_configuration(body.reveal());
    configuration.sandbox_name.clear();
    body = encode(configuration);
  }
  try {
    co_await request(lane, type, std::move(body));
    co_return true;
  } catch (const Error& error) {
    if (outdated_[lane] && dynamic_cast<const ChildRefusal*>(&error) != nullptr) co_return false;
    journal_.note({.action = "worker-exit", .detail = error.what()});
    kill(lane);
    co_return false;
  }
}

Async<> Supervisor::spawn_worker(const Duty& duty) {
  const std::uint32_t lane = duty.lane;
  spawned_ = std::chrono::steady_clock::now();
  try {
    // The control socket must be the worker's alone, or connecting to a dead one would succeed.
    core::WorkerDescriptors given{duplicate(duty.dial_namespace->get()), journal_.open_state_file(),
                                  listen_at(lane_socket(lane))};
    for (const Descriptor& socket : duty.listeners->sockets)
      given.listeners.push_back(duplicate(socket.get()));
    // Its heap runs out first, and it sheds flows, before the cgroup's limit would kill it.
    co_await core_.await<&core::Workers::spawn>(loop_, Spawn{sandbox_, lane, duty.memory_mib / 4 * 3},
                                                std::move(given));
    if (killed_at_[lane]) throw Error("the agent has ended it");
    co_await request(lane, MessageType::configure, duty.configuration);
  } catch (const Error&) {
    kill(lane);
    throw;
  }
  journal_.note({.action = "worker-start", .detail = fmt::format("process {}", pid(lane).value_or(0))});
}

void Supervisor::kill(std::uint32_t lane) {
  if (const auto link = std::exchange(links_[lane], nullptr)) link->close("the agent has ended it");
  outdated_[lane] = false;
  if (!core_.ask<&core::Workers::kill>(sandbox_, lane) || killed_at_[lane]) return;
  killed_at_[lane] = std::chrono::steady_clock::now();
  start_talking();
}

// Waits for a killed worker's end, and removes its cgroup. Once the worker is stuck, it tries only once.
Async<> Supervisor::reap(std::uint32_t lane) {
  while (killed_at_[lane] && !core_.ask<&core::Workers::reap>(sandbox_, lane)) {
    if (!why_stuck(lane).empty()) co_return;
    co_await sleep_for(100us + (std::chrono::steady_clock::now() - *killed_at_[lane]) / 4);
  }
  if (!std::exchange(killed_at_[lane], std::nullopt)) co_return;
  try {
    journal_.collect_all();
    if (const std::uint64_t open = journal_.state().open_flows(lane); open > 0) {
      journal_.note({.action = "flows-cut",
                     .detail = "they ended with their worker, and have no record",
                     .count = open});
    }
  } catch (const std::exception& error) {
    spdlog::warn("sandbox {}: {}", journal_.subject().name, error.what());
  }
}

Async<> Supervisor::await_death(std::uint32_t lane) {
  co_await reap(lane);
  if (is_dying(lane)) throw Error("{}", why_stuck(lane));
}

std::string Supervisor::why_stuck(std::uint32_t lane) const {
  if (!killed_at_[lane] || std::chrono::steady_clock::now() - *killed_at_[lane] < kWorkerTimeout) return "";
  return fmt::format("its worker in the cgroup {}/lane{} was killed, but the kernel has not ended it",
                     sandbox_, lane);
}

std::string Supervisor::why_any_stuck() const {
  const std::string why = why_stuck(0);
  return why.empty() ? why_stuck(1) : why;
}

void Supervisor::lose(std::uint32_t lane, const std::string& cause) {
  const bool served = duty_ && duty_->lane == lane;
  journal_.note({.action = "worker-exit", .detail = served ? cause : "it had been replaced"});
  if (served) restart_later("the worker ended: " + cause);
  kill(lane);
}

void Supervisor::restart_later(const std::string& cause) {
  if (std::chrono::steady_clock::now() - spawned_ > kSteady && why_any_stuck().empty()) backoff_ = 0ms;
  trouble_ = fmt::format("{}; the next starts after {} ms", cause, backoff_.count());
  journal_.note({.action = "worker-restart", .detail = trouble_});
  restart_timer_.start(backoff_, [this] {
    ++restarts_;
    ask();
  });
  backoff_ = std::clamp(backoff_ * 2, kMinBackoff, kMaxBackoff);
}

}  // namespace postern
