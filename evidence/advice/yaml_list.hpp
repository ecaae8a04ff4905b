// Writes a list for a suggested rule, in YAML's flow style.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <vector>

namespace postern {

// Each item is printable ASCII. Quotes keep YAML from taking one for a number or an alias.
template <typename Items>
std::string yaml_list(const Items& items) {
  std::vector<std::string> quoted;
  for (const std::string& item : items) {
    const bool bare =
        item.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789./-") == std::string::npos &&
        item.find_first_of("./") != std::string::npos && (item[0] == '/' || item[0] >= 'a');
    const bool usual = item == "GET" || item == "HEAD" || item == "POST" || item == "PUT" ||
                       item == "PATCH" || item == "DELETE";
    quoted.push_back(bare || usual ? item : fmt::format("{:?}", item));
  }
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

}  // namespace postern
