#include "agent/core/datapath/socket/table_shares.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern {

void TableShares::require_room(std::uint64_t sandbox, std::size_t entries) const {
  std::size_t own = 0;
  std::size_t others = 0;
  for (const auto& [holder, drawn] : drawn_) (holder == sandbox ? own : others) += drawn;
  const std::size_t room = kOwnTableEntries + std::max(own, pool_ - std::min(pool_, others));
  if (entries <= room) return;
  throw Error(
      "the policy needs {} entries in the kernel's tables, and there is room for {}: use fewer cidrs and "
      "ports, or raise the agent's sharedTableEntries",
      entries, room);
}

void TableShares::hold(std::uint64_t sandbox, std::size_t entries) {
  drawn_.erase(sandbox);
  if (entries > kOwnTableEntries) drawn_[sandbox] = entries - kOwnTableEntries;
}

}  // namespace postern
