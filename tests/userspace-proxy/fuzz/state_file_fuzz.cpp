// No content of a state file makes the agent's reader crash, hang or hand over an event that cannot be.
#include <algorithm>
#include <cstring>

#include "common/policy/host.hpp"
#include "tests/userspace-proxy/fuzz/worker_parts.hpp"

namespace postern {
namespace {

struct Positions {
  std::uint64_t consumed;
  std::uint64_t backlog;
  std::uint32_t name_count;
  std::uint32_t slot;
};

// The input is the positions, then bytes that stand both in the ring and among the names.
void read(std::string_view input) {
  Positions positions{};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(&positions), sizeof positions));
  input = input.substr(0, kLaneBytes);
  const Descriptor file = proxy::WorkerParts::formatted_file();
  const StateMapping mapping(file.get());
  StateLayout& layout = mapping.layout();
  layout.lanes[1].consumed = positions.consumed;
  layout.lanes[1].written = positions.consumed + positions.backlog;
  layout.name_count = positions.name_count;
  if (!mapping.write_ring(1, positions.consumed, input.data(), input.size())) std::abort();
  std::ranges::copy(input, reinterpret_cast<char*>(layout.names.data()));

  StateReader reader(file.get());
  const auto sink = [](const FlowEvent& event) {
    assert(event.layer >= Layer::dns && event.layer <= Layer::http && event.verdict <= Verdict::deny);
    for (const auto& [field, longest] : kEventTexts) assert(std::string(event.*field).size() <= longest);
  };
  reader.drain(1, SIZE_MAX, sink, [] {});
  assert(reader.drain(1, SIZE_MAX, sink, [] {}).events == 0);
  assert(reader.counters().names <= kNameSlots);

  const SyntheticRanges ranges;
  Address address = ranges.v4.base;
  for (std::size_t i = 0; i < 3; ++i)
    address.bytes[15 - i] ^= static_cast<std::uint8_t>(positions.slot >> (8 * i));
  if (const auto name = reader.name_of(address, ranges)) assert(normalize_host(*name) == name);
}

}  // namespace
}  // namespace postern

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::read({reinterpret_cast<const char*>(data), size});
  return 0;
}
