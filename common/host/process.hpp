// Starting processes inside a cgroup, and reaching into those of others.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "common/host/cgroup.hpp"

namespace postern {

// The program that is running, as it was named at start-up: an upgrade may replace the file later.
const fs::path& own_executable();

// fork(), with the child born in `cgroup` and with more clone flags. The caller must have one thread.
pid_t fork_into(const Cgroup& cgroup, std::uint64_t flags);

void run_in_cgroup(const Cgroup& cgroup, std::span<std::byte> result, const std::function<void(void*)>& task);

// A socket belongs for good to the cgroup in which it was created. This runs `task` in a short-lived
// child there that shares the caller's descriptors, and returns its result. `task` must not throw.
template <typename Task, typename Result = std::invoke_result_t<Task>>
  requires std::is_trivially_copyable_v<Result>
Result run_in_cgroup(const Cgroup& cgroup, const Task& task) {
  Result result{};
  run_in_cgroup(cgroup, std::as_writable_bytes(std::span(&result, 1)),
                [&](void* shared) { new (shared) Result(task()); });
  return result;
}

// Both are empty, with errno set, on failure.
Descriptor open_process(pid_t pid);
Descriptor copy_descriptor(const Descriptor& process, int fd);

// For execve(); it points into `strings`.
std::vector<char*> null_terminated(std::vector<std::string>& strings);

}  // namespace postern
