#include "agent/core/survey/risk.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"

namespace postern {

Risk parse_risk(std::string_view name) {
  const auto names = json_names(Risk{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw Error("there is no risk named \"{}\"; there are: {}", printable(name), fmt::join(names, ", "));
  }
  return static_cast<Risk>(found - names.begin());
}

}  // namespace postern
