// Where a rule sends a request, and whether it lets the connection switch protocols.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// The port of the rule's upstream, or else the one that was dialled.
std::uint16_t origin_port(const EgressRule& rule, const Destination& destination);

// Leaves in `request.upgrade` the one protocol that the rule consents to, or none. Refuses a request that
// means nothing without its upgrade, and a path that could climb out of the upstream's prefix.
std::optional<Fault> check_route(Head& request, const EgressRule& rule);

// For as long as it lives, the request names the rule's upstream, if there is one.
class Readdressed {
 public:
  Readdressed(Head& request, const EgressRule& rule);
  Readdressed(const Readdressed&) = delete;
  Readdressed& operator=(const Readdressed&) = delete;
  ~Readdressed();

 private:
  Head& request_;
  std::string_view own_authority_;
  std::string_view own_path_;
  std::string authority_;
  std::string path_;
};

}  // namespace postern::proxy
