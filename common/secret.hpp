// Bytes that cannot be printed by accident, and that are wiped when they are dropped.
#pragma once

#include <cstring>
#include <string_view>
#include <vector>

namespace postern {

class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  Secret(std::string_view first, std::string_view second) : bytes_(first.size() + second.size()) {
    first.copy(bytes_.data(), first.size());
    second.copy(bytes_.data() + first.size(), second.size());
  }
  Secret(const Secret&) = default;
  Secret(Secret&&) noexcept = default;
  Secret& operator=(const Secret& other) { return *this = Secret(other); }
  Secret& operator=(Secret&& other) noexcept {
    bytes_.swap(other.bytes_);
    return *this;
  }
  ~Secret() {
    if (!bytes_.empty()) ::explicit_bzero(bytes_.data(), bytes_.size());
  }

  std::string_view reveal() const { return {bytes_.data(), bytes_.size()}; }
  bool empty() const { return bytes_.empty(); }
  bool operator==(const Secret&) const = default;

 private:
  std::vector<char> bytes_;
};

}  // namespace postern
