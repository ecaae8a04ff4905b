// How this machine resolves names, for workers, which can read no file.
#pragma once

#include <string_view>

#include "common/worker/messages.hpp"

namespace postern {

ResolverSettings parse_resolver_files(std::string_view resolv_conf, std::string_view hosts);
ResolverSettings host_resolver();
// Differs once a file that host_resolver() reads has changed.
std::string host_resolver_version();

}  // namespace postern
