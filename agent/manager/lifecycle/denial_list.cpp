#include "agent/manager/lifecycle/denial_list.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "agent/manager/audit/json_line.hpp"
#include "common/error.hpp"

namespace postern {

void add_if_denied(DenialList& denials, const FlowEvent& event) {
  constexpr std::size_t kMaxDenials = 100;
  constexpr std::size_t kMaxOperationsBytes = 200;
  if (event.verdict != Verdict::deny || event.reason == Reason::denied_quietly) return;
  SeenDenial::Key key{printable(layer_name(event.layer)),
                      printable(action_name(event.action)),
                      reason_name(event.reason),
                      printable(event.rule),
                      printable(event.host),
                      event.address ? event.address->text() : "",
                      printable(event.protocol),
                      printable(event.method),
                      printable(event.path),
                      printable(event.operations.substr(0, kMaxOperationsBytes)),
                      event.port,
                      event.inbound};
  if (const auto known = std::ranges::find(denials, key, &SeenDenial::key); known != denials.end()) {
    denials.splice(denials.end(), denials, known);
  } else {
    // By chance, so that a sandbox cannot give another denial the ID that its user has been shown.
    std::string id;
    while (id.empty() || std::ranges::count(denials, id, &SeenDenial::id) > 0)
      id = fmt::format("{:08x}", std::random_device()());
    if (denials.size() == kMaxDenials) denials.pop_front();
    denials.push_back({std::move(key), id, printable(event.detail)});
  }
  denials.back().time = format_time(event.time);
  ++denials.back().count;
}

}  // namespace postern
