// Adding, finding and removing a node's sandboxes. Its start is in node_start.cpp.
#include "agent/manager/lifecycle/node.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/version.hpp"

namespace postern {
namespace {

// How long a status waits for workers that are being told of a change.
constexpr std::chrono::seconds kStatusWait{1};

}  // namespace

void Node::require_enrollable(const CgroupRef& cgroup, const std::string& name) {
  const fs::path& path = cgroup.path();
  const auto refusal = [&](std::string_view cause) {
    return Error("cannot enrol {}: {}", path.native(), cause);
  };
  for (auto next = sandboxes_.begin(); next != sandboxes_.end();) {
    Sandbox& other = *(next++)->second;
    const fs::path& taken = other.cgroup().path();
    const bool nested = is_within(path, taken) || is_within(taken, path);
    // A unit that has just been restarted comes back under the name of a cgroup that is gone.
    if ((!nested && other.name() != name) || !check(other)) continue;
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

// A sandbox that is being erased still has its folders, by its ID and by its name.
Async<> Node::await_place(const Turn& turn, const CgroupRef& cgroup, const std::string& name,
                          const Sandbox* own) {
  const auto is_free = [&] {
    return std::ranges::none_of(unlisted_, [&](const auto& other) {
      return other.second.get() != own && (other.first == cgroup.id() || other.second->name() == name);
    });
  };
  // The check of a sandbox in the way may begin to erase it.
  for (int tries = 0; tries < 3; ++tries) {
    co_await turn.wait(is_free);
    require_enrollable(cgroup, name);
    turn.require_held();
    if (is_free()) co_return;
  }
  throw Error("cannot enrol {}: an earlier sandbox in its place cannot be removed", cgroup.path().native());
}

Async<std::shared_ptr<Sandbox>> Node::add(SandboxSettings settings, pid_t caller) {
  if (!settings.cgroup) throw Error("a sandbox needs a cgroup: pass --cgroup PATH");
  const CgroupRef cgroup(core_, core_.ask<&core::Kernel::admit>(*settings.cgroup));
  const std::uint64_t id = cgroup.id();
  settings.cgroup = cgroup.path();
  if (!settings.name) settings.name = cgroup.path().filename();
  const std::string name = *settings.name;
  // Before the turn is taken, so that a closed sandbox of this cgroup ends if it is empty.
  if (sandboxes_.contains(id)) require_enrollable(cgroup, name);
  const Turn turn = co_await turns_.take(std::to_string(id));
  co_await await_place(turn, cgroup, name, nullptr);

  const bool was_enforced = sandboxes_.contains(id) || std::ranges::count(strays_, id) > 0;
  std::shared_ptr<Sandbox> sandbox = sandboxes_.contains(id) ? sandboxes_.at(id) : nullptr;
  if (!sandbox) {
    // The name is not known to be valid yet.
    Record closed{.id = id, .settings = {.name = fmt::format("cgroup-{}", id), .cgroup = cgroup.path()}};
    try {
      sandbox = std::make_shared<Sandbox>(facilities_, cgroup, std::move(closed));
    } catch (const Error&) {
      if (!was_enforced) erase_sandbox(facilities_, id, std::nullopt);
      throw;
    }
    (was_enforced ? sandboxes_ : unlisted_)[id] = sandbox;
    std::erase(strays_, id);
  }

  std::exception_ptr failure;
  std::string cause;
  try {
    Sandbox::Admission admission = co_await sandbox->admit(turn, std::move(settings), caller);
    co_await await_place(turn, cgroup, name, sandbox.get());
    sandboxes_.insert(unlisted_.extract(id));
    co_await sandbox->open(turn, std::move(admission));
    co_return sandbox;
  } catch (const std::exception& error) {
    failure = std::current_exception();
    cause = error.what();
  }
  // If it was closed or erased meanwhile, it stays so.
  const bool is_listed = sandboxes_.contains(id) && sandboxes_.at(id) == sandbox;
  if (sandbox->is_erased() || (is_listed && !turn.is_held() && sandbox->record().phase != Phase::serving))
    std::rethrow_exception(failure);
  if (!was_enforced) {
    co_await erase(sandbox, "refused: " + cause);
  } else if (sandbox->record().phase == Phase::serving) {
    sandbox->close(cause);
  } else {
    ledger_.release(id);
  }
  std::rethrow_exception(failure);
}

std::shared_ptr<Sandbox> Node::find(std::string_view key) const {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->name() == key || sandbox->id() == key) return sandbox;
  }
  throw NotFound("there is no sandbox {}: see `postern sandbox list`", printable(key));
}

Async<bool> Node::remove(std::shared_ptr<Sandbox> sandbox, bool force) {
  collect();
  if (std::ranges::count(sandboxes_, sandbox, &Sandboxes::value_type::second) == 0) co_return true;
  std::erase_if(departures_, [&](const Departure& old) { return old.cgroup == sandbox->cgroup().path(); });
  if (!force && !sandbox->is_erased() && sandbox->cgroup().populated()) {
    sandbox->close("removed while it still has processes");
    co_await sandbox->settle();
    co_return false;
  }
  turns_.cancel(sandbox->id(), "the sandbox was removed while it waited");
  co_await erase(std::move(sandbox), "removed");
  co_return true;
}

Async<> Node::erase(std::shared_ptr<Sandbox> sandbox, std::string why) {
  collect();
  sandbox->begin_erasing();
  unlisted_.insert(sandboxes_.extract(sandbox->record().id));
  return finish_erasing(std::move(sandbox), std::move(why));
}

Async<> Node::finish_erasing(std::shared_ptr<Sandbox> sandbox, std::string why) {
  std::exception_ptr failure;
  try {
    co_await sandbox->erase(std::move(why));
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  auto entry = unlisted_.extract(sandbox->record().id);
  turns_.changed().notify();
  if (!failure) co_return;
  // The next check tries again.
  sandboxes_.insert(std::move(entry));
  std::rethrow_exception(failure);
}

Async<> Node::settle(std::chrono::milliseconds timeout) {
  const auto count_unsettled = [this] {
    return std::ranges::count_if(unlisted_, [](const auto& entry) { return entry.second->is_erased(); }) +
           std::ranges::count_if(sandboxes_, [](const auto& entry) { return !entry.second->is_settled(); });
  };
  for (auto left = count_unsettled(); left > 0; left = std::min(left - 1, count_unsettled())) {
    if (!co_await turns_.changed().wait([&] { return count_unsettled() < left; }, timeout)) break;
  }
}

bool Node::check(Sandbox& sandbox) {
  if (sandbox.check()) return true;
  const auto in_its_place = core_.ask<&core::Workloads::find>(sandbox.cgroup().path());
  std::string_view why = in_its_place ? "its cgroup is empty" : "its cgroup is gone";
  if (in_its_place && in_its_place->id != sandbox.cgroup().id()) {
    why = "its cgroup was removed and made anew; the new one is not enforced until it is added";
    spdlog::warn("sandbox {}: {}", sandbox.name(), why);
  }
  if (!sandbox.is_erased()) note_departure(sandbox.record());
  turns_.cancel(sandbox.id(), why);
  spawn(facilities_.loop, erase(sandbox.shared_from_this(), std::string(why)));
  return false;
}

void Node::note_departure(const Record& record) {
  constexpr std::size_t kMaxDepartures = 4096;
  if (record.phase != Phase::serving || record.settings.labels.contains("pod")) return;
  const fs::path cgroup = init_of(record) == 0 ? *record.settings.cgroup : "";
  const bool has_moved = core_.ask<&core::Workloads::keep_witness>(record.id);
  if (cgroup.empty() && !has_moved) return;
  std::erase_if(departures_,
                [&](const Departure& old) { return old.cgroup == cgroup && witness_trouble(old).empty(); });
  if (departures_.size() == kMaxDepartures) departures_.erase(departures_.begin());
  departures_.push_back({*record.settings.name, cgroup, has_moved ? record.id : 0});
}

std::string Node::witness_trouble(const Departure& departure) const {
  return departure.witness == 0 ? "" : core_.ask<&core::Workloads::witness_trouble>(departure.witness);
}

void Node::report_departures(std::vector<std::string>& problems) const {
  const auto is_held = [&](const fs::path& path) {
    return std::ranges::any_of(
        sandboxes_, [&](const auto& entry) { return is_within(path, entry.second->cgroup().path()); });
  };
  for (const Departure& departure : departures_) {
    const fs::path& path = departure.cgroup;
    const auto anew = core_.ask<&core::Workloads::find>(path);
    if (anew && is_held(path)) continue;
    const std::string trouble =
        anew && anew->is_populated
            ? fmt::format(
                  "its cgroup {} was made anew, and is not enforced: add it again, or stop its processes",
                  path.native())
            : witness_trouble(departure);
    if (!trouble.empty())
      problems.push_back(fmt::format("{} is no longer a sandbox: {}", departure.name, trouble));
  }
}

void Node::check_all() {
  check_some(0, SIZE_MAX);
}

std::uint64_t Node::check_some(std::uint64_t first, std::size_t count) {
  if (core_.ask<&core::Kernel::repair>()) {
    facilities_.audit.write({}, Note{.action = "repair", .detail = "pins of the maps had been removed"});
    facilities_.audit.flush();
  }
  for (auto next = sandboxes_.lower_bound(first); next != sandboxes_.end();) {
    if (count-- == 0) return next->first;
    Sandbox& sandbox = *(next++)->second;
    try {
      check(sandbox);
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox.name(), error.what());
    }
  }
  std::erase_if(strays_, [&](std::uint64_t id) {
    if (core_.ask<&core::Kernel::is_attached>(id)) return false;
    erase_sandbox(facilities_, id, std::nullopt);
    return true;
  });
  return 0;
}

Async<SandboxStatus> Node::status(std::string key) {
  const std::shared_ptr<Sandbox> sandbox = find(key);
  co_await sandbox->await_survey(SurveyClock::now());
  collect();
  if (!sandbox->is_erased()) check(*sandbox);
  co_await turns_.changed().wait(
      [&] {
        return sandbox->is_erased() ? !unlisted_.contains(sandbox->record().id) : sandbox->is_settled();
      },
      kStatusWait);
  co_return find(key)->status({});
}

Async<SandboxStatus> Node::status_after_change(std::shared_ptr<Sandbox> sandbox) {
  co_await sandbox->await_survey({});
  co_return sandbox->status({});
}

Async<NodeStatus> Node::status() {
  const SurveyClock::time_point since = SurveyClock::now();
  const Sandboxes surveyed = sandboxes_;
  for (const auto& [id, sandbox] : surveyed) sandbox->is_surveyed_since(since);
  for (const auto& [id, sandbox] : surveyed) co_await sandbox->await_survey(since);
  collect();
  check_all();
  co_await settle(kStatusWait);
  NodeStatus status{.name = settings_.name,
                    .version = std::string(kVersion),
                    .pid = facts_.pid,
                    .family_guard = facts_.has_family_guard,
                    .memory_controller = core_.ask<&core::Workers::has_memory_controller>(),
                    .pin_directory = settings_.pin_directory};
  if (!facilities_.audit.failure().empty()) status.problems.push_back(facilities_.audit.failure());
  std::ranges::move(ledger_.problems(), std::back_inserter(status.problems));
  report_departures(status.problems);
  for (const std::uint64_t id : strays_) {
    status.problems.push_back(
        fmt::format("cgroup {} has postern's programs and no record: it stays closed until "
                    "it is added again or removed from the machine",
                    id));
  }
  for (const auto& [id, sandbox] : sandboxes_) status.sandboxes.push_back(sandbox->status({}));
  status.healthy = status.problems.empty() && std::ranges::all_of(status.sandboxes, &SandboxStatus::healthy);
  co_return status;
}

void Node::record_kernel_event(std::uint64_t id, const FlowEvent& event) {
  for (const Sandboxes* sandboxes : {&sandboxes_, &unlisted_}) {
    if (const auto found = sandboxes->find(id); found != sandboxes->end())
      return found->second->journal().record_kernel_event(event, found->second->record().synthetic);
  }
  facilities_.audit.write({.id = id}, event);
  facilities_.audit.flush();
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

void Node::account_for_traffic() {
  std::vector<std::uint64_t> ids;
  ids.reserve(sandboxes_.size());
  for (const auto& [id, sandbox] : sandboxes_) ids.push_back(id);
  for (const auto& [id, flows] : core_.ask<&core::Kernel::direct_flows>(ids)) {
    Sandbox& sandbox = *sandboxes_.at(id);
    try {
      sandbox.journal().account_for_traffic(flows);
    } catch (const Error& error) {
      spdlog::warn("sandbox {}: {}", sandbox.name(), error.what());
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
