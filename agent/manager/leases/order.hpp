// One credential that a sandbox wants minted, with all that minting it takes.
#pragma once

#include <map>
#include <string>

#include "common/host/files.hpp"
#include "common/minting/job.hpp"

namespace postern {

struct Order {
  std::string credential;
  // A digest of the credential, its scope and the run. A lease serves only an order with the same.
  std::string identity;
  Source source;
  std::map<std::string, fs::path> key_files;  // an issuer's root keys, read anew for each job
  bool on_first_use = false;
  bool unmasked = false;  // its value may be too short to mask
  bool signs = false;     // its value is a pair of AWS keys, whose parts are masked one by one
  std::string refusal;    // why it cannot be filled, if so
};

}  // namespace postern
