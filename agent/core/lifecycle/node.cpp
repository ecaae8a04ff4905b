// Adding, finding and removing a node's sandboxes. Its start, and its end, are in node_start.cpp.
#include "agent/core/lifecycle/node.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "agent/core/datapath/socket/links.hpp"
#include "common/version.hpp"

namespace postern {

void Node::require_enrollable(const Cgroup& cgroup, const std::string& name) {
  const fs::path& path = cgroup.path();
  const auto refusal = [&](std::string_view cause) {
    return Error("cannot enrol {}: {}", path.native(), cause);
  };
  const std::optional<std::string> type = cgroup.read("cgroup.type");
  if (!type) throw refusal("it is the root cgroup, which holds every workload");
  if (is_within(Cgroup::own().path(), path)) throw refusal("it holds the agent itself");
  if (is_within(worker_cgroup_.path(), path) || is_within(path, worker_cgroup_.path())) {
    throw refusal("it holds the agent's workers");
  }
  if (type->starts_with("threaded")) throw refusal("it holds threads, not whole processes: enrol its parent");

  Surroundings surroundings;
  for (auto next = sandboxes_.begin(); next != sandboxes_.end();) {
    Sandbox& other = *(next++)->second;
    const fs::path& taken = other.cgroup().path();
    const bool nested = is_within(path, taken) || is_within(taken, path);
    // A unit that has just been restarted comes back under the name of a cgroup that is gone.
    if ((!nested && other.name() != name) || !check(other, surroundings)) continue;
    if (other.cgroup().id() != cgroup.id()) {
      throw refusal(
          nested
              ? fmt::format("sandboxes cannot nest, and {} is the sandbox {}", taken.native(), other.name())
              : fmt::format("the name {} is taken by {}: choose another with --name", name, taken.native()));
    }
    if (other.record().phase == Phase::serving) {
      throw refusal(fmt::format("it is already the sandbox {}: use `postern sandbox update`", other.name()));
    }
  }
}

Sandbox& Node::add(SandboxSettings settings, pid_t caller) {
  if (!settings.cgroup) throw Error("a sandbox needs a cgroup: pass --cgroup PATH");
  Cgroup cgroup = Cgroup::open(Cgroup::locate(*settings.cgroup));
  const std::uint64_t id = cgroup.id();
  if (ledger_.is_preparing(id)) throw StillMinting();
  settings.cgroup = cgroup.path();
  if (!settings.name) settings.name = cgroup.path().filename();
  require_enrollable(cgroup, *settings.name);

  const bool was_enforced = sandboxes_.contains(id) || std::ranges::count(strays_, id) > 0;
  if (!sandboxes_.contains(id)) {
    // The name is not known to be valid yet.
    Record closed{.id = id, .settings = {.name = fmt::format("cgroup-{}", id), .cgroup = cgroup.path()}};
    try {
      sandboxes_.emplace(id, std::make_unique<Sandbox>(facilities_, std::move(cgroup), std::move(closed)));
    } catch (const Error&) {
      if (!was_enforced) erase_sandbox(facilities_, id, std::nullopt);
      throw;
    }
    std::erase(strays_, id);
  }
  Sandbox& sandbox = *sandboxes_.at(id);
  try {
    sandbox.open(std::move(settings), caller);
  } catch (const StillMinting&) {
    if (!was_enforced) {
      sandboxes_.erase(id);
      erase_sandbox(facilities_, id, std::nullopt);
    }
    throw;
  } catch (const Error& error) {
    if (!was_enforced) {
      erase(sandbox, fmt::format("refused: {}", error.what()));
    } else if (sandbox.record().phase == Phase::serving) {
      sandbox.close(error.what());
    } else {
      ledger_.release(id);
    }
    throw;
  }
  return sandbox;
}

Sandbox& Node::find(std::string_view key) {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->name() == key || std::to_string(id) == key) return *sandbox;
  }
  throw NotFound("there is no sandbox {}: see `postern sandbox list`", printable(key));
}

bool Node::remove(Sandbox& sandbox, bool force) {
  collect();
  if (!force && sandbox.cgroup().populated()) {
    sandbox.close("removed while it still has processes");
    return false;
  }
  erase(sandbox, "removed");
  return true;
}

void Node::erase(Sandbox& sandbox, std::string_view why) {
  collect();
  sandbox.erase(why);
  sandboxes_.erase(sandbox.cgroup().id());
}

bool Node::check(Sandbox& sandbox, Surroundings& surroundings) {
  if (sandbox.check(surroundings)) return true;
  std::string_view why = sandbox.cgroup().exists() ? "its cgroup is empty" : "its cgroup is gone";
  if (!sandbox.cgroup().exists() && fs::exists(sandbox.cgroup().path())) {
    why = "its cgroup was removed and made anew; the new one is not enforced until it is added";
    spdlog::warn("sandbox {}: {}", sandbox.name(), why);
  }
  erase(sandbox, why);
  return false;
}

void Node::check_all() {
  check_some(0, SIZE_MAX);
}

std::uint64_t Node::check_some(std::uint64_t first, std::size_t most) {
  if (programs_.restore_pins()) {
    facilities_.audit.write({}, Note{.action = "repair", .detail = "pins of the maps had been removed"});
    facilities_.audit.flush();
  }
  Surroundings surroundings;
  for (auto next = sandboxes_.lower_bound(first); next != sandboxes_.end();) {
    if (most-- == 0) return next->first;
    Sandbox& sandbox = *(next++)->second;
    try {
      check(sandbox, surroundings);
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox.name(), error.what());
    }
  }
  std::erase_if(strays_, [&](std::uint64_t id) {
    if (still_attached(programs_, id)) return false;
    erase_sandbox(facilities_, id, std::nullopt);
    return true;
  });
  return 0;
}

void Node::require_surveyed(std::uint64_t id, SurveyClock::time_point since) {
  Surroundings surroundings;
  bool surveyed = true;
  for (auto next = sandboxes_.lower_bound(id); next != sandboxes_.end() && (id == 0 || next->first == id);
       ++next)
    surveyed &= next->second->is_surveyed_since(since, surroundings);
  if (!surveyed) throw StillSurveying();
}

SandboxStatus Node::status(std::string_view key) {
  collect();
  Surroundings surroundings;
  check(find(key), surroundings);
  return find(key).status();
}

NodeStatus Node::status() {
  collect();
  check_all();
  NodeStatus status{
      .name = settings_.name,
      .version = std::string(kVersion),
      .pid = ::getpid(),
      .family_guard = programs_.has_family_guard(),
      .memory_controller =
          worker_cgroup_.read("cgroup.subtree_control").value_or("").find("memory") != std::string::npos,
      .pin_directory = settings_.pin_directory};
  if (!facilities_.audit.failure().empty()) status.problems.push_back(facilities_.audit.failure());
  std::ranges::move(ledger_.problems(), std::back_inserter(status.problems));
  for (const std::uint64_t id : strays_) {
    status.problems.push_back(
        fmt::format("cgroup {} has postern's programs and no record: it stays closed until "
                    "it is added again or removed from the machine",
                    id));
  }
  for (const auto& [id, sandbox] : sandboxes_) status.sandboxes.push_back(sandbox->status());
  status.healthy = status.problems.empty() && std::ranges::all_of(status.sandboxes, &SandboxStatus::healthy);
  return status;
}

void Node::record_kernel_event(std::uint64_t id, const FlowEvent& event) {
  if (const auto found = sandboxes_.find(id); found != sandboxes_.end()) {
    found->second->journal().record_kernel_event(event, found->second->record().synthetic);
    return;
  }
  facilities_.audit.write({.id = id}, event);
  facilities_.audit.flush();
}

void Node::collect() {
  // More than the ring holds, and an end to a flood that outruns the reader.
  constexpr int kBatchesInFullRing = 16;
  for (int batch = 0; batch < kBatchesInFullRing; ++batch) {
    if (events_.drain()) return;
  }
}

void Node::collect_all() {
  collect();
  for (const auto& [id, sandbox] : sandboxes_) {
    try {
      sandbox->journal().collect_all();
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox->name(), error.what());
    }
  }
}

void Node::watch_events() {
  event_watch_.when_readable([this] {
    events_.drain();
    watch_events();
  });
}

void Node::account_for_traffic() {
  std::optional<KernelFlows> flows;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (!has_direct_flows(programs_.maps().counters, id)) continue;
    try {
      if (!flows) flows = read_flows(programs_.maps().flows);
      sandbox->journal().account_for_traffic(programs_.maps(), std::move((*flows)[id]));
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox->name(), error.what());
    }
  }
}

// A round is spread over the interval, so that on a full node no command or event waits for all of it.
void Node::schedule_check(std::uint64_t first) {
  constexpr std::size_t kAtOnce = 32;
  constexpr unsigned kChecksPerAccount = 5;
  const auto turns = static_cast<int>(sandboxes_.size() / kAtOnce + 1);
  check_timer_.start(settings_.check_interval / turns, [this, first] {
    // It goes on even if this turn throws.
    schedule_check();
    const std::uint64_t next = check_some(first, kAtOnce);
    if (next != 0) return schedule_check(next);
    if (++checks_ % kChecksPerAccount == 0) account_for_traffic();
    facilities_.audit.tend();
  });
}

}  // namespace postern
