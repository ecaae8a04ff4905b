// The latest distinct denials of one sandbox, each under an ID that only ever names it.
#pragma once

#include <list>
#include <string>

#include "common/worker/flow_event.hpp"

namespace postern {

// The fields are a record's.
struct SeenDenial {
  struct Key {
    std::string layer, action, reason, rule, host, address, protocol, method, path, operations;
    std::uint16_t port = 0;
    bool inbound = false;

    bool operator==(const Key&) const = default;
  } key;
  std::string id;
  std::string detail;  // of the first
  std::string time;    // of the last
  std::uint64_t count = 0;
};

void json_fields(SeenDenial& denial, auto& visit) {
  auto& [layer, action, reason, rule, host, address, protocol, method, path, operations, port, inbound] =
      denial.key;
  visit("id", denial.id), visit("time", denial.time), visit("count", denial.count), visit("layer", layer);
  visit("action", action), visit("reason", reason), visit("detail", denial.detail), visit("rule", rule);
  visit("host", host), visit("address", address), visit("port", port), visit("protocol", protocol);
  visit("inbound", inbound), visit("method", method), visit("path", path), visit("operations", operations);
}

// The latest is last.
using DenialList = std::list<SeenDenial>;

void add_if_denied(DenialList& denials, const FlowEvent& event);

}  // namespace postern
