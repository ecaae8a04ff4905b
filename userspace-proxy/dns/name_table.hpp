// The sandbox's names and their slots, which fix their synthetic addresses for good.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "userspace-proxy/base/state_writer.hpp"

namespace postern::proxy {

class NameTable {
 public:
  explicit NameTable(StateWriter& state) : state_(state) {}

  // Takes over the names of earlier workers.
  void load();
  // Finds the name or adds it. Nothing if it is new and there is no room.
  std::optional<std::uint32_t> slot_for(const std::string& name, bool wildcard, std::uint32_t max_wildcards,
                                        const SyntheticRanges& ranges);
  std::optional<std::string> name_of(const Address& address, const SyntheticRanges& ranges) const;

 private:
  StateWriter& state_;
  std::unordered_map<std::string, std::uint32_t> slots_;
  std::uint32_t wildcards_ = 0;
};

}  // namespace postern::proxy
