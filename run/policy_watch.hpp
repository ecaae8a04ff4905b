// A sandbox can change a policy in its workspace, as `git switch` must. No later run takes that change
// unasked.
#pragma once

#include <string>
#include <string_view>

#include "common/host/files.hpp"

namespace postern {

// Throws Error if the file has changed since a sandbox was able to write it, unless `accepted`.
void require_unchanged_policy(const fs::path& file, std::string_view content, bool accepted);
// Before the sandbox of the run `id` starts. `file` is canonical.
void watch_policy(const fs::path& file, std::string_view content, const std::string& id);
// After it has ended. False if the file has changed, and then it stays watched.
bool stop_watching_policy(const fs::path& file, const std::string& id);

}  // namespace postern
