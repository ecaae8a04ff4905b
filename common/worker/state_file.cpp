#include "common/worker/state_file.hpp"

#include "common/worker/state_layout.hpp"

namespace postern {
namespace {

bool plausible(const EventRecord& record) {
  for (std::size_t i = 0; i < kEventTexts.size(); ++i) {
    if (record.text_length(i) > kEventTexts[i].longest) return false;
  }
  return record.time_ns >= 0 && record.layer >= Layer::dns && record.layer <= Layer::http &&
         record.verdict <= Verdict::deny && record.action <= Action::relay;
}

FlowEvent event_of(const EventRecord& record, std::string_view texts) {
  FlowEvent event{.time = std::chrono::system_clock::time_point(std::chrono::nanoseconds(record.time_ns)),
                  .layer = record.layer,
                  .verdict = record.verdict,
                  .action = record.action,
                  .reason = record.reason,
                  .port = record.port,
                  .status = record.status,
                  .bytes_out = record.bytes_out,
                  .bytes_in = record.bytes_in,
                  .duration_ms = record.duration_ms,
                  .pid = record.pid,
                  .tokens = record.tokens,
                  .unchecked = record.unchecked != 0};
  if (record.has_address != 0) event.address = Address{record.address};
  for (std::size_t i = 0; i < kEventTexts.size(); ++i) {
    event.*kEventTexts[i].field = texts.substr(0, record.text_length(i));
    texts.remove_prefix(record.text_length(i));
  }
  return event;
}

// Copies one event out of the file before it looks at it. False if it makes no sense.
bool read_event(const StateMapping& mapping, std::uint32_t lane, std::uint64_t position,
                std::uint64_t available, EventRecord& record, std::string& texts) {
  if (available < sizeof record || available > kLaneBytes) return false;
  if (!mapping.read_ring(lane, position, &record, sizeof record) || !plausible(record)) return false;
  const std::size_t size = record.size_of_texts();
  if (sizeof record + size > available) return false;
  texts.resize(size);
  return mapping.read_ring(lane, position + sizeof record, texts.data(), size);
}

}  // namespace

StateReader::StateReader(int fd) : mapping_(std::make_unique<StateMapping>(fd)) {}
StateReader::~StateReader() = default;

StateReader::Drained StateReader::drain(std::uint32_t lane, std::size_t most,
                                        const std::function<void(const FlowEvent&)>& sink,
                                        const std::function<void()>& commit) {
  LaneControl& control = mapping_->layout().lanes.at(lane);
  const std::uint64_t end = control.written.load(std::memory_order_acquire);
  std::uint64_t position = control.consumed.load(std::memory_order_relaxed);
  Drained drained;
  EventRecord record{};
  std::string texts;
  while (position != end && drained.events < most) {
    if (!read_event(*mapping_, lane, position, end - position, record, texts)) {
      drained.damaged = true;
      position = end;
      break;
    }
    sink(event_of(record, texts));
    position += sizeof record + texts.size();
    ++drained.events;
  }
  commit();
  control.consumed.store(position, std::memory_order_release);
  return drained;
}

void StateReader::peek(std::uint32_t lane, const std::function<void(const FlowEvent&)>& sink) const {
  const LaneControl& control = mapping_->layout().lanes.at(lane);
  std::uint64_t position = control.consumed.load(std::memory_order_acquire);
  const std::uint64_t end = control.written.load(std::memory_order_acquire);
  EventRecord record{};
  for (std::string texts; read_event(*mapping_, lane, position, end - position, record, texts);
       position += sizeof record + texts.size()) {
    sink(event_of(record, texts));
  }
}

WorkerCounters StateReader::counters() const {
  const auto total = [this](Counter counter) {
    std::uint64_t sum = 0;
    for (const LaneControl& lane : mapping_->layout().lanes) {
      sum += lane.counters[static_cast<std::size_t>(counter)].load(std::memory_order_relaxed);
    }
    return sum;
  };
  return {.connections = total(Counter::connections),
          .requests = total(Counter::requests),
          .denials = total(Counter::denials),
          .bytes_out = total(Counter::bytes_out),
          .bytes_in = total(Counter::bytes_in),
          .names = mapping_->name_count(),
          .events_dropped = total(Counter::events_dropped)};
}

std::uint64_t StateReader::open_flows(std::uint32_t lane) const {
  return mapping_->layout().lanes.at(lane).open_flows.load(std::memory_order_relaxed);
}

std::optional<std::string> StateReader::name_of(const Address& synthetic,
                                                const SyntheticRanges& ranges) const {
  const auto slot = slot_of_address(synthetic, ranges);
  return slot ? mapping_->name_at(*slot) : std::nullopt;
}

}  // namespace postern
