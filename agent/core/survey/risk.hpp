// The ways out that postern cannot close, and that an operator must accept by name.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/error.hpp"

namespace postern {

enum class Risk : std::uint8_t {
  privileged,       // capabilities that undo any enforcement
  leave_cgroup,     // it can move itself out
  packet_sockets,   // NET_RAW, with no family guard
  socket_families,  // no seccomp filter, with no family guard
  foreign_sockets,  // it holds a socket that the programs do not see
  host_sockets,     // it can reach the host's daemons by their Unix sockets
  secret_files,     // it can read the file that a secret came from
};

constexpr std::array<std::string_view, 7> json_names(Risk) {
  return {"privileged",      "leave-cgroup", "packet-sockets", "socket-families",
          "foreign-sockets", "host-sockets", "secret-files"};
}

constexpr std::string_view risk_name(Risk risk) {
  return json_names(risk).at(static_cast<std::size_t>(risk));
}

// Throws Error, listing the names.
inline Risk parse_risk(std::string_view name) {
  const auto names = json_names(Risk{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw Error("there is no risk named \"{}\"; there are: {}", printable(name), fmt::join(names, ", "));
  return static_cast<Risk>(found - names.begin());
}

struct Finding {
  Risk risk{};
  std::string detail;  // what was found, and how to fix it
  bool accepted = false;
};

void json_fields(Finding& finding, auto& visit) {
  visit("risk", finding.risk), visit("detail", finding.detail), visit("accepted", finding.accepted);
}

}  // namespace postern
