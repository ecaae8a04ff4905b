// Holds each level of a request to what its API defines, and to the features that the guard allows.
#pragma once

#include "userspace-proxy/llm/inspection.hpp"
#include "userspace-proxy/llm/token_bound.hpp"

namespace postern::proxy::llm {

// `request` is the object of one call; a batch has many.
OtherInput check_features(Inspection& inspection, Api api, Json request);

}  // namespace postern::proxy::llm
