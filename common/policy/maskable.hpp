// Tells a secret that can be masked from one that would turn up in downloads by chance.
#pragma once

#include <string_view>

#include "common/policy/policy.hpp"

namespace postern {

bool is_too_short_to_mask(std::string_view value);
// Throws Error if the value, or a part of it that is masked on its own, is too short, unless the credential
// says `mask: false`.
void require_maskable(const Policy& policy, const Credential& credential, std::string_view value);

}  // namespace postern
