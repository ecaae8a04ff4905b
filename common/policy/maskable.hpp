// Tells a secret that can be masked from one that would turn up in downloads by chance.
#pragma once

#include <string_view>

#include "common/policy/policy.hpp"

namespace postern {

bool is_too_short_to_mask(std::string_view value);
// Throws Error if the value, or a part of it that is masked on its own, is too short, unless the credential
// says `mask: false`.
void require_maskable(const Policy& policy, const Credential& credential, std::string_view value);
// The same in two steps, for a value that is minted later. The second does not know of `mask: false`.
bool signs_with(const Policy& policy, const Credential& credential);
void require_maskable(std::string_view credential, bool signs, std::string_view value);

}  // namespace postern
