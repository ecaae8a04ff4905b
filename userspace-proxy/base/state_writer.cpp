#include "userspace-proxy/base/state_writer.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace postern {
namespace {

EventRecord record_of(const FlowEvent& event) {
  EventRecord record{.time_ns = std::chrono::nanoseconds(event.time.time_since_epoch()).count(),
                     .bytes_out = event.bytes_out,
                     .bytes_in = event.bytes_in,
                     .duration_ms = event.duration_ms,
                     .tokens = event.tokens,
                     .address = event.address.value_or(Address{}).bytes,
                     .pid = event.pid,
                     .port = event.port,
                     .status = event.status,
                     .layer = event.layer,
                     .verdict = event.verdict,
                     .action = event.action,
                     .reason = event.reason,
                     .has_address = static_cast<std::uint8_t>(event.address.has_value()),
                     .unchecked = static_cast<std::uint8_t>(event.unchecked)};
  for (std::size_t i = 0; i < kEventTexts.size(); ++i) {
    const auto& [field, longest] = kEventTexts[i];
    record.text_length(i) = static_cast<std::uint16_t>(std::min((event.*field).size(), longest));
  }
  return record;
}

}  // namespace

StateWriter::StateWriter(int fd, std::uint32_t lane) : mapping_(fd), lane_(lane) {
  if (lane >= kLanes) throw Error("the state file has no lane {}", lane);
  set_open_flows(0);
}

bool StateWriter::append(const FlowEvent& event) {
  const EventRecord record = record_of(event);
  const std::size_t size = sizeof record + record.size_of_texts();
  const std::size_t room = event.verdict == Verdict::deny ? kLaneBytes : kLaneBytes / 4 * 3;
  if (backlog() > room - size) return false;

  std::uint64_t position = control().written.load(std::memory_order_relaxed);
  if (!mapping_.write_ring(lane_, position, &record, sizeof record)) return false;
  position += sizeof record;
  for (std::size_t i = 0; i < kEventTexts.size(); ++i) {
    if (!mapping_.write_ring(lane_, position, (event.*kEventTexts[i].field).data(), record.text_length(i)))
      return false;
    position += record.text_length(i);
  }
  control().written.store(position, std::memory_order_release);
  return true;
}

std::uint64_t StateWriter::backlog() const {
  return control().written.load(std::memory_order_relaxed) - consumed();
}

void StateWriter::count(Counter counter, std::uint64_t amount) {
  auto& total = control().counters[static_cast<std::size_t>(counter)];
  total.store(total.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

void StateWriter::set_open_flows(std::uint64_t flows) {
  control().open_flows.store(flows, std::memory_order_relaxed);
}

std::atomic<std::uint64_t>* StateWriter::upload_account(std::uint64_t key) {
  for (std::size_t step = 0; step < kUploadAccounts; ++step) {
    UploadAccount& account = mapping_.layout().uploads[(key + step) % kUploadAccounts];
    if (!mapping_.back(&account, sizeof account)) break;
    std::uint64_t owner = account.key.load();
    // A draining worker may claim it at the same moment.
    if (owner == 0 && account.key.compare_exchange_strong(owner, key)) owner = key;
    if (owner == key) return &account.spent;
  }
  return nullptr;
}

std::optional<std::uint32_t> StateWriter::add_name(std::string_view name, bool wildcard) {
  const std::uint32_t slot = name_count();
  if (slot == kNameSlots || name.size() > kMaxNameLength) return std::nullopt;
  NameSlot& entry = mapping_.layout().names[slot];
  if (!mapping_.back(&entry, sizeof entry)) return std::nullopt;
  entry.length = static_cast<std::uint8_t>(name.size());
  entry.wildcard = static_cast<std::uint8_t>(wildcard);
  std::ranges::copy(name, entry.text.begin());
  mapping_.layout().name_count.store(slot + 1, std::memory_order_release);
  return slot;
}

}  // namespace postern
