// Finds what would have the provider, or a gateway before it, reach out for the sandbox.
#pragma once

#include "userspace-proxy/llm/inspection.hpp"

namespace postern::proxy::llm {

// `request` is the object of one call; a batch has many.
void check_features(Inspection& inspection, Api api, Json request);

}  // namespace postern::proxy::llm
