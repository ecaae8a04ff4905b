// The files that say how this machine resolves names. Only the manager parses them.
#pragma once

#include <string>

namespace postern {

struct ResolverFiles {
  std::string version;  // comes first, so that a change while the files are read is noticed
  std::string resolv_conf;
  std::string hosts;
};

ResolverFiles read_resolver_files();
// Differs once either file has changed.
std::string resolver_version();

}  // namespace postern
