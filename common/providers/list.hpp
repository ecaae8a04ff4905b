// Lists the providers. To add one, add its folder here and its line below.
//
// NAME/descriptor.cpp defines descriptors::NAME(), and is linked wherever policies are. NAME/client.cpp
// defines minter::NAME(), and only the minter links it.
#pragma once

#include "common/policy/provider_fields.hpp"

// clang-format off
#define POSTERN_PROVIDERS(EACH) \
  EACH(litellm)                 \
  EACH(github_app)              \
  EACH(vault)                   \
  EACH(oauth2)
// clang-format on

namespace postern::descriptors {

#define POSTERN_DECLARE(name) const ProviderDescriptor& name();
POSTERN_PROVIDERS(POSTERN_DECLARE)
#undef POSTERN_DECLARE

}  // namespace postern::descriptors
