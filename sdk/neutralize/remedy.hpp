// What is to be done with an entry that its name alone does not condemn.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::neutral {

struct Remedy {
  std::vector<std::string> findings;
  std::optional<std::string> new_content;  // without one, the entry is to be removed
};

inline Remedy removal(std::string_view what) {
  return {.findings = {std::string(what)}};
}

}  // namespace postern::neutral
