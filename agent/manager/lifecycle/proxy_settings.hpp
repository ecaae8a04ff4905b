// The node's CONNECT proxy, with its settings already parsed and its files already read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/host/files.hpp"
#include "common/worker/parent_proxy.hpp"

namespace postern {

struct ProxySettings {
  std::optional<ParentProxy> parent;
  std::string authorities;             // PEM
  std::vector<fs::path> secret_files;  // the files that its login was read from
};

}  // namespace postern
