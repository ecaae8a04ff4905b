// Makes a sandbox's own certificate authority, and checks those that an operator supplies.
#pragma once

#include <string>
#include <string_view>

#include "common/host/files.hpp"
#include "common/secret.hpp"

namespace postern {

// Both in PEM.
struct Authority {
  std::string certificate;
  Secret key;
};

// A new key with a self-signed certificate. With `hosts` ("DNS:a,DNS:b") a server can present it too.
Authority make_authority(std::string_view common_name, const std::string& hosts = "");

// The certificates in `pem`, written anew, so that a key kept in the same file goes no further.
std::string only_certificates(std::string_view pem, std::string_view source);
// The same for a file, which may also hold one certificate in DER.
std::string read_certificates(const fs::path& file);

}  // namespace postern
