#include "evidence/audit_record.hpp"

#include <fmt/format.h>

namespace postern {

std::string AuditRecord::sandbox_key() const {
  return fmt::format("{}/{}/{}", node, boot_id, sandbox_id);
}

std::string AuditRecord::sandbox_label() const {
  if (sandbox.empty()) return std::to_string(sandbox_id);
  return namespace_name.empty() ? std::string(sandbox) : fmt::format("{}/{}", namespace_name, sandbox);
}

std::string AuditRecord::destination() const {
  if (host.empty() && address.empty()) {
    const bool is_call = action == "socket" || action == "bind" || action == "option";
    return fmt::format("({})", is_call ? action : "others");
  }
  std::string name(host.empty() ? address : host);
  if (port == 0) return name;
  return host.empty() && name.find(':') != std::string::npos ? fmt::format("[{}]:{}", name, port)
                                                             : fmt::format("{}:{}", name, port);
}

std::string AuditRecord::peer() const {
  std::string text = destination();
  if (inbound) text = address.empty() ? "<- " + text : fmt::format(":{} <- {}", port, address);
  if (protocol == "udp") text += "/udp";
  return text;
}

std::string_view AuditRecord::row_reason() const {
  if (verdict != "allow" || (!reason.empty() && reason != "allowed")) return reason;
  return unchecked ? "unchecked-address" : "allowed";
}

}  // namespace postern
