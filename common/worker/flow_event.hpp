// One thing that happened to a flow, as the kernel or a worker reports it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/address.hpp"
#include "common/reason.hpp"

namespace postern {

// These numbers are stored in state files. A worker can report only dns to http.
enum class Layer : std::uint8_t { kernel, dns, tls, tcp, http };
enum class Verdict : std::uint8_t { allow, deny, would_deny };
enum class Action : std::uint8_t {
  resolve,
  pass,
  inspect,
  relay,
  connect,
  send,
  accept,
  socket,
  bind,
  option,
  traffic
};

// As a model's provider counted them. `input` leaves out the two kinds of cached token.
struct TokenUsage {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  std::uint64_t cache_read = 0;
  std::uint64_t cache_write = 0;
};

// It names no sandbox: the agent knows whose state file it read. Empty and zero fields do not apply.
struct FlowEvent {
  std::chrono::system_clock::time_point time;
  Layer layer = Layer::kernel;
  Verdict verdict = Verdict::deny;
  Action action = Action::connect;
  Reason reason = Reason::none;
  std::string_view rule;
  std::string_view host;
  std::optional<Address> address;
  std::uint16_t port = 0;
  std::string_view method;
  std::string_view path;  // without the query
  std::uint16_t status = 0;
  std::string_view credentials;  // names, joined by commas
  std::uint64_t bytes_out = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t duration_ms = 0;
  std::uint32_t pid = 0;
  std::string_view comm;
  std::string_view detail;  // such as why a certificate did not verify
  std::string_view model;
  TokenUsage tokens;
  std::string_view operations;  // such as "tool:search", joined by commas
  std::string_view protocol;    // "tcp" or "udp", from the kernel
  bool inbound = false;
  bool unchecked = false;  // only the node's proxy resolved the host, so the address guard saw no address
};

}  // namespace postern
