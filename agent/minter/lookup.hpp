// Looks up one name and waits for the answer, asking only the given servers.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "common/address.hpp"

namespace postern::minter {

struct Resolution {
  std::vector<Address> addresses;  // IPv4 first
  std::string failure;             // why there are none
};

// If only one address family is answered in time, gives its addresses. Throws Error.
Resolution look_up(const std::string& host, const std::vector<Endpoint>& servers,
                   std::chrono::milliseconds timeout);

}  // namespace postern::minter
