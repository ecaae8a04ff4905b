#include "agent/manager/audit/chain.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <random>

namespace postern {

static_assert(std::has_unique_object_representations_v<Chain> && sizeof(Chain) <= 4096);

Chain Chain::begin() {
  Chain chain;
  try_read_file("/proc/sys/kernel/random/boot_id")
      .value_or("")
      .copy(chain.boot_id.data(), chain.boot_id.size());
  std::random_device random;
  fmt::format_to_n(chain.name.data(), chain.name.size(), "{:08x}{:08x}", random(), random());
  return chain;
}

std::optional<Chain> Chain::read(int file) {
  const Chain fresh = begin();
  Chain kept;
  if (::pread(file, &kept, sizeof kept, 0) < static_cast<ssize_t>(offsetof(Chain, undeclared)))
    return std::nullopt;
  return kept.version == fresh.version && kept.boot_id == fresh.boot_id ? std::optional(kept) : std::nullopt;
}

bool Chain::save(int file) const {
  return ::pwrite(file, this, sizeof *this, 0) == sizeof *this;
}

}  // namespace postern
