#include "userspace-proxy/llm/cloud_error.hpp"

#include <fmt/format.h>

#include "common/error.hpp"
#include "common/policy/model_routes.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy::llm {

std::optional<CloudError> cloud_error(const Head& request, const Fault& fault) {
  if (fault.reason < Reason::model_not_allowed || fault.reason > Reason::token_limit ||
      request.method == "HEAD")
    return std::nullopt;
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  const std::string_view last = request.path.substr(request.path.rfind('/') + 1);
  const bool for_bedrock =
      has(request.path, kBedrockMark) || request.authority.starts_with("bedrock-runtime");
  const bool for_google = has(last, ":") || has(request.authority, ".googleapis.com");
  // Both also serve OpenAI's APIs, whose SDKs read the usual form.
  if ((!for_bedrock && !for_google) || has(request.path, "/openai/") || last == "completions")
    return std::nullopt;
  const std::string message = json_escaped(refusal_text(fault));
  const std::string start =
      fmt::format(R"({{"reason":"{}","hint":"{}","detail":"{}",)", reason_name(fault.reason),
                  json_escaped(reason_hint(fault.reason)), json_escaped(printable(fault.detail)));
  // Claude Code takes Bedrock's 403 for expired keys, and tries again for minutes.
  if (for_bedrock)
    return CloudError{400, "Bad Request",
                      start + R"("__type":"ValidationException","message":")" + message + "\"}\n"};
  return CloudError{
      403, "Forbidden",
      start + R"("error":{"code":403,"status":"PERMISSION_DENIED","message":")" + message + "\"}}\n"};
}

}  // namespace postern::proxy::llm
