#include "userspace-proxy/base/destination.hpp"

#include "common/error.hpp"

namespace postern::proxy {

std::string refusal_text(const Fault& fault) {
  return printable(fmt::format("postern: {}{}{} ({})", reason_name(fault.reason),
                               fault.detail.empty() ? "" : ": ", fault.detail, reason_hint(fault.reason)));
}

Verdict verdict_of(Reason reason) {
  switch (reason) {
    case Reason::allowed:
    case Reason::client_handshake_failed:
    case Reason::resolve_failed:
    case Reason::connect_failed:
    case Reason::origin_certificate:
    case Reason::origin_handshake_failed:
    case Reason::origin_failed:
    case Reason::credential_unavailable:
    case Reason::client_gone:
    case Reason::proxy_failed:
    case Reason::proxy_refused:
    case Reason::proxy_login:
      return Verdict::allow;
    default:
      return Verdict::deny;
  }
}

FlowEvent Destination::event(Layer layer, Action action, std::string_view rule, const Fault& outcome) const {
  const bool only_unchecked = outcome.unchecked && outcome.reason == Reason::allowed;
  return {.layer = layer,
          .verdict = verdict_of(outcome.reason),
          .action = action,
          .reason = only_unchecked ? Reason::unchecked_address : outcome.reason,
          .rule = outcome.rule.empty() ? rule : outcome.rule,
          .host = host,
          .address = host.empty() ? dialled.address : outcome.address,
          .port = dialled.port,
          .pid = pid,
          .comm = comm,
          .detail = outcome.detail,
          .unchecked = outcome.unchecked};
}

}  // namespace postern::proxy
