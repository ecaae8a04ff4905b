#include "userspace-proxy/dns/name_table.hpp"

namespace postern::proxy {

void NameTable::load() {
  slots_.clear();
  wildcards_ = 0;
  for (std::uint32_t slot = 0; slot < state_.name_count(); ++slot) {
    if (auto name = state_.name_at(slot)) slots_.emplace(std::move(*name), slot);
    if (state_.is_wildcard(slot)) ++wildcards_;
  }
}

std::optional<std::uint32_t> NameTable::slot_for(const std::string& name, bool wildcard,
                                                 std::uint32_t max_wildcards, const SyntheticRanges& ranges) {
  const auto fits = [&](std::uint32_t slot) {
    return address_of_slot(slot, ranges.v4) && address_of_slot(slot, ranges.v6);
  };
  if (const auto found = slots_.find(name); found != slots_.end()) {
    return fits(found->second) ? std::optional(found->second) : std::nullopt;
  }
  if ((wildcard && wildcards_ >= max_wildcards) || !fits(state_.name_count())) return std::nullopt;
  const auto slot = state_.add_name(name, wildcard);
  if (!slot) return std::nullopt;
  slots_.emplace(name, *slot);
  if (wildcard) ++wildcards_;
  return slot;
}

std::optional<std::string> NameTable::name_of(const Address& address, const SyntheticRanges& ranges) const {
  const auto slot = slot_of_address(address, ranges);
  return slot ? state_.name_at(*slot) : std::nullopt;
}

}  // namespace postern::proxy
