// Words the model guard's refusals as Bedrock and Google word theirs, so that their SDKs show them.
#pragma once

#include <optional>
#include <string>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::llm {

struct CloudError {
  std::uint16_t status;
  std::string_view phrase;
  std::string json;
};

// Nothing if the request is for neither, or the fault is not the guard's.
std::optional<CloudError> cloud_error(const Head& request, const Fault& fault);

}  // namespace postern::proxy::llm
