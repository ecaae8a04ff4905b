// What the user is told when a run ends. It holds names that a sandbox chose: escape it before it is shown.
#pragma once

#include <string>
#include <vector>

namespace postern::workspace {

struct Report {
  std::vector<std::string> failures;  // what is unsafe or stranded now
  std::vector<std::string> kept;      // where work went, other than its own place
  std::vector<std::string> disarmed;
  std::vector<std::string> tool_files;
};

// The first few, and how many more there are.
std::string some_of(const std::vector<std::string>& names, std::size_t limit = 10);

}  // namespace postern::workspace
