// Shares the kernel's rule table out among a node's sandboxes.
//
// Each sandbox has a share of its own, which nothing that another does can take. Larger policies draw the
// rest from a pool, which bounds the kernel's memory. A sandbox may always keep what it holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace postern {

constexpr std::size_t kOwnTableEntries = 4096;

class TableShares {
 public:
  explicit TableShares(std::size_t pool) : pool_(pool) {}

  // Throws Error if the sandbox cannot have this many entries in place of those that it holds.
  void require_room(std::uint64_t sandbox, std::size_t entries) const;
  void hold(std::uint64_t sandbox, std::size_t entries);

 private:
  std::size_t pool_;
  std::map<std::uint64_t, std::size_t> drawn_;  // from the pool
};

}  // namespace postern
