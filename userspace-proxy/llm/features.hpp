// Holds each level of a request to what its API defines, and to the features that the guard allows.
#pragma once

#include "userspace-proxy/llm/inspection.hpp"

namespace postern::proxy::llm {

// `request` is the object of one call; a batch has many.
void check_features(Inspection& inspection, Api api, Json request);

}  // namespace postern::proxy::llm
