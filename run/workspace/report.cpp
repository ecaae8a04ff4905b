#include "run/workspace/report.hpp"

#include <fmt/core.h>

namespace postern::workspace {

std::string some_of(const std::vector<std::string>& names, std::size_t limit) {
  constexpr std::size_t kMaxNameBytes = 300;
  std::string text;
  for (std::size_t number = 0; number < names.size() && number < limit; ++number) {
    const std::string& name = names[number];
    text += (number == 0 ? "" : ", ") +
            (name.size() > kMaxNameBytes ? "..." + name.substr(name.size() - kMaxNameBytes) : name);
  }
  return names.size() > limit ? fmt::format("{} and {} more", text, names.size() - limit) : text;
}

}  // namespace postern::workspace
