// Untrusted text as a map shows it, and as a filter that was copied from a map compares it.
#pragma once

#include <string>
#include <string_view>

#include "common/error.hpp"

namespace postern {

constexpr std::size_t kMaxPeerLength = 260;

// Printable ASCII of at most `most` characters. The middle gives way, since a host's end says whose it is.
inline std::string shown(std::string_view text, std::size_t most) {
  std::string safe = text.size() <= 2 * most
                         ? printable(text)
                         : printable(text.substr(0, most)) + printable(text.substr(text.size() - most));
  if (safe.size() <= most) return safe;
  const std::size_t head = (most - 3) / 2;
  return safe.substr(0, head) + "..." + safe.substr(safe.size() - (most - 3 - head));
}

}  // namespace postern
