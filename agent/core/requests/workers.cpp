#include "agent/core/requests/workers.hpp"

#include <unistd.h>

#include "common/host/cgroup.hpp"
#include "common/host/network_namespace.hpp"

namespace postern::core {

fs::path Workers::lane_cgroup(std::uint64_t sandbox, std::uint32_t lane) const {
  if (lane >= kLanes) throw Error("there is no lane {}", lane);
  return cgroup_of(sandbox) / fmt::format("lane{}", lane);
}

Async<> Workers::spawn(Spawn order, WorkerDescriptors given) {
  if (!is_network_namespace(given.dial_namespace))
    throw Error("a worker needs a network namespace to dial from");
  std::vector<Descriptor> descriptors;
  descriptors.push_back(duplicate(Cgroup::make(lane_cgroup(order.sandbox, order.lane)).fd()));
  for (Descriptor* each : {&given.dial_namespace, &given.state_file, &given.control})
    descriptors.push_back(duplicate(each->get()));
  for (const Descriptor& listener : given.listeners) descriptors.push_back(duplicate(listener.get()));
  return template_.spawn(order, std::move(descriptors));
}

Lane Workers::find(std::uint64_t sandbox, std::uint32_t lane) const {
  const std::optional<std::string> list = try_read_file(lane_cgroup(sandbox, lane) / "cgroup.procs");
  return {list.has_value(), list && !list->empty() ? std::optional(std::stoi(*list)) : std::nullopt};
}

bool Workers::is_outdated(std::uint64_t sandbox, std::uint32_t lane) {
  const std::optional<pid_t> worker = find(sandbox, lane).worker;
  return worker && !template_.is_current(*worker);
}

// Where the memory controller is not enabled, the worker's own RLIMIT_DATA is the only limit.
void Workers::limit_memory(std::uint64_t sandbox, std::uint32_t mib) const {
  const fs::path cgroup = cgroup_of(sandbox);
  if (!fs::exists(cgroup / "memory.max")) return;
  check(try_write_file(cgroup / "memory.max", fmt::format("{}M", mib)) ? 0 : -1, "limit the worker's memory");
  try_write_file(cgroup / "memory.swap.max", "0");
  try_write_file(cgroup / "memory.oom.group", "1");
}

bool Workers::has_memory_controller() const {
  return try_read_file(cgroup_ / "cgroup.subtree_control").value_or("").find("memory") != std::string::npos;
}

bool Workers::kill(std::uint64_t sandbox, std::uint32_t lane) const {
  const fs::path cgroup = lane_cgroup(sandbox, lane);
  if (!fs::exists(cgroup)) return false;
  check(try_write_file(cgroup / "cgroup.kill", "1") ? 0 : -1, "kill the worker");
  return true;
}

bool Workers::reap(std::uint64_t sandbox, std::uint32_t lane) const {
  const fs::path cgroup = lane_cgroup(sandbox, lane);
  if (::rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return true;
  try_write_file(cgroup / "cgroup.kill", "1");
  return false;
}

}  // namespace postern::core
