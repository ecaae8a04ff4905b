// The inner loops of reading JSON.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace postern::proxy {

inline bool is_json_blank(char c) {
  return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r');
}

// The first byte that `is_sought` takes, or `end`. It is also asked about 16 signed bytes at a time.
inline const char* find_byte(const char* at, const char* end, const auto& is_sought) {
  static_assert(std::endian::native == std::endian::little);
  using Lanes = signed char __attribute__((vector_size(16)));
  for (Lanes lanes; end - at >= 16; at += 16) {
    std::memcpy(&lanes, at, sizeof lanes);
    const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(is_sought(lanes));
    if ((low | high) != 0) return at + (low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
  }
  while (at != end && !is_sought(static_cast<signed char>(*at))) ++at;
  return at;
}

inline const char* find_quote_or_escape(const char* at, const char* end) {
  return find_byte(at, end, [](auto c) { return (c == '"') | (c == '\\'); });
}

}  // namespace postern::proxy
