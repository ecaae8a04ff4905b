// The parts of a task that the command line can give or change. All throw Error.
#pragma once

#include "common/host/files.hpp"
#include "postern/task.hpp"

namespace postern::harness {

// env:VAR or file:PATH, where a relative path starts at `folder`.
SecretSource read_secret_source(std::string_view name, std::string_view text, const fs::path& folder);
// JSON, however it was saved, as UTF-8.
std::string read_task_input(const fs::path& file);
// With `other_source`, the repository's url and path are left for the caller to set.
Task read_task(const fs::path& file, const std::map<std::string, std::string>& parameters, bool other_source);
// For a repository that needs no clone. The parameters that only the setup policy has go with it.
void drop_setup(SandboxSpec& spec);

}  // namespace postern::harness
