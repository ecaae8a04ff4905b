// Finds a few very short strings in a long text.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::proxy {

constexpr std::size_t kMaxAnchorLength = 4;

class AnchorSet {
 public:
  using Visit = std::function<void(std::size_t anchor, std::size_t place)>;
  // For each byte of an anchor, and each value of its low four bits: one bit for each anchor that has it.
  using Sieve = std::array<std::array<std::uint8_t, 16>, kMaxAnchorLength>;

  AnchorSet() = default;
  // Each has from 1 to kMaxAnchorLength bytes, and is known by its number in this list.
  explicit AnchorSet(std::vector<std::string> anchors);

  // Visits every place once, in no set order.
  void for_each_place(std::string_view text, const Visit& visit) const;
  // Where an anchor may have begun that the text's end cuts off; the text's size if nowhere.
  std::size_t first_cut_off(std::string_view text) const;

 private:
  // Anchors that are looked for together. Without a sieve, there is just one.
  struct Pass {
    std::vector<std::size_t> anchors;
    bool has_sieve = false;
    Sieve sieve{};
  };

  std::vector<std::string> anchors_;
  std::vector<Pass> passes_;
};

}  // namespace postern::proxy
