// Checks a task, and works out the sandbox that it needs.
#pragma once

#include "postern/task.hpp"

namespace postern::harness {

constexpr const char* kInputName = "input.json";
constexpr std::size_t kMaxTaskFileBytes = std::size_t{64} << 20U;

// The file that the command must leave, or else the one that it may.
std::string result_name(const Task& task);
// Throws Refused.
SandboxSpec plan_sandbox(const Task& task);
// Throws Error, which says where, unless it is one JSON value.
void require_json(std::string_view text, std::string_view name);

}  // namespace postern::harness
