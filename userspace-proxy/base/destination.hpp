// What a connection from the sandbox is for, and what can go wrong with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/policy/policy.hpp"
#include "common/worker/flow_event.hpp"

namespace postern::proxy {

// Why a flow was refused or did not complete. Client and operator both see it, so it holds no secret.
struct Fault {
  Reason reason = Reason::none;
  std::string detail;
  std::string_view rule;           // if another than the flow's own decided
  std::optional<Address> address;  // of the origin
  std::uint32_t reset_code = 0;    // if the origin reset an HTTP/2 stream
  bool unchecked = false;  // only the proxy resolved the origin's name, so the address guard saw nothing
};

// For the client to show, as "postern: REASON: DETAIL (HINT)".
std::string refusal_text(const Fault& fault);

// A failure after an allow is still an allow; a refusal by a rule, the guard or a limit is not.
Verdict verdict_of(Reason reason);

struct Destination {
  std::string host;  // empty if the sandbox dialled a real address
  Endpoint dialled;
  Protocol protocol = Protocol::tcp;
  std::uint32_t pid = 0;
  std::string comm;

  std::uint16_t default_port() const { return protocol == Protocol::tls ? 443 : 80; }
  // The event's views point into this and `outcome`. An unchecked flow is never recorded as plainly allowed.
  FlowEvent event(Layer layer, Action action, std::string_view rule, const Fault& outcome) const;
};

}  // namespace postern::proxy
