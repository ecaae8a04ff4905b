// The corporate CONNECT proxy through which a node's workers dial.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/address.hpp"
#include "common/secret.hpp"

namespace postern {

struct ParentProxy {
  std::string host;  // a normalised name, or an address
  std::uint16_t port = 0;
  bool secure = false;  // it is reached over TLS
  Secret login;         // USER:PASSWORD, or empty
  // What is dialled directly. Hosts are patterns as in a policy.
  std::vector<std::string> except_hosts;
  std::vector<Cidr> except_ranges;
  bool resolves = false;  // a name that does not resolve here is handed to it, unjudged by the address guard

  bool excepts(std::string_view name) const;
  bool excepts(const Address& address) const;
  bool operator==(const ParentProxy&) const = default;
};

// Whether a proxy's name may lead here. No policy has a say, since the operator chose the name.
bool may_be_proxy(const Cidr& range);

}  // namespace postern
