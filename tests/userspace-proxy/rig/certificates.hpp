// Certificate authorities and server certificates for tests, made without the product's issuer.
#pragma once

#include <string>

namespace postern::rig {

// Both in PEM.
struct Identity {
  std::string certificate;
  std::string key;
};

Identity make_authority(const std::string& name, const Identity* issuer = nullptr);
// With negative `days`, it has expired.
Identity make_server(const Identity& issuer, const std::string& host, int days = 1);

}  // namespace postern::rig
