#include "tests/userspace-proxy/rig/record.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "common/error.hpp"
#include "common/worker/state_layout.hpp"

namespace postern::rig {

Descriptor make_state_file() {
  Descriptor file(check(::memfd_create("state", MFD_CLOEXEC), "make a state file"));
  format_state_file(file.get());
  return file;
}

void await(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw Error("waited in vain for {}", what);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

const std::vector<FlowEvent>& Record::events() {
  const auto keep = [this](const FlowEvent& event) {
    FlowEvent& kept = events_.emplace_back(event);
    for (const EventText& text : kEventTexts) kept.*text.field = texts_.emplace_back(event.*text.field);
  };
  for (std::uint32_t lane = 0; lane < kLanes; ++lane) {
    if (reader_.drain(lane, SIZE_MAX, keep, [] {}).damaged) throw Error("lane {} is damaged", lane);
  }
  return events_;
}

std::vector<FlowEvent> Record::events(Layer layer, Reason reason) {
  std::vector<FlowEvent> found = events();
  std::erase_if(found,
                [&](const FlowEvent& event) { return event.layer != layer || event.reason != reason; });
  return found;
}

FlowEvent Record::await_event(Layer layer, Reason reason, std::size_t ordinal) {
  try {
    await(reason_name(reason), [&] { return events(layer, reason).size() >= ordinal; });
  } catch (const Error& error) {
    std::string seen;
    for (const FlowEvent& event : events_)
      seen += fmt::format(" {} ({})", reason_name(event.reason), event.detail);
    throw Error("{}; there was:{}", error.what(), seen);
  }
  return events(layer, reason)[ordinal - 1];
}

bool Record::mentions(std::string_view text) {
  events();
  return std::ranges::any_of(texts_,
                             [&](const std::string& kept) { return kept.find(text) != std::string::npos; });
}

}  // namespace postern::rig
