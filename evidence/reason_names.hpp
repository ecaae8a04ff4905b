// Finds a reason by the name that records give it.
#pragma once

#include <map>

#include "common/reason.hpp"

namespace postern {

inline std::string_view hint_for_reason(std::string_view name) {
  static const auto kHints = [] {
    std::map<std::string, std::string_view, std::less<>> hints;
    for (unsigned number = 0; number <= UINT8_MAX; ++number) {
      const auto reason = static_cast<Reason>(number);
      hints.emplace(reason_name(reason), reason_hint(reason));
    }
    return hints;
  }();
  const auto found = kHints.find(name);
  return found == kHints.end() ? std::string_view() : found->second;
}

}  // namespace postern
