// Notes the files that editors, shells, hook managers and coding agents run or obey unasked.
#pragma once

#include "run/workspace/plain_files.hpp"
#include "run/workspace/plan.hpp"

namespace postern::workspace {

// For each folder of a walk below `root`.
void stamp_tool_files(const fs::path& root, const fs::path& folder, const std::vector<Entry>& entries,
                      Stamps& stamps);

}  // namespace postern::workspace
