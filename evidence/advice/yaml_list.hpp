// Writes texts and lists for a suggested rule, in YAML's flow style.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <vector>

namespace postern {

// The text is printable ASCII. Quotes keep YAML from taking it for a number or an alias.
inline std::string yaml_text(const std::string& text) {
  const bool bare = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789./-") == std::string::npos &&
                    text.find_first_of("./") != std::string::npos && (text[0] == '/' || text[0] >= 'a');
  const bool usual = text == "GET" || text == "HEAD" || text == "POST" || text == "PUT" || text == "PATCH" ||
                     text == "DELETE";
  return bare || usual ? text : fmt::format("{:?}", text);
}

template <typename Items>
std::string yaml_list(const Items& items) {
  std::vector<std::string> quoted;
  quoted.reserve(items.size());
  for (const std::string& item : items) quoted.push_back(yaml_text(item));
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

}  // namespace postern
