// How this machine resolves names, for workers, which can read no file.
#pragma once

#include <string_view>

#include "agent/core/files/resolver_files.hpp"
#include "common/worker/messages.hpp"

namespace postern {

ResolverSettings parse_resolver_files(std::string_view resolv_conf, std::string_view hosts);

inline ResolverSettings parse_resolver_files(const ResolverFiles& files) {
  return parse_resolver_files(files.resolv_conf, files.hosts);
}

}  // namespace postern
