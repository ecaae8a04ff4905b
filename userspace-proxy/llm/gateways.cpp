#include "userspace-proxy/llm/gateways.hpp"

#include <algorithm>
#include <string>

#include "userspace-proxy/llm/inspection.hpp"
#include "userspace-proxy/llm/shapes.hpp"

namespace postern::proxy::llm {
namespace {

constexpr std::string_view kGatewayHeaders =
    "x_portkey_* helicone_* x_litellm_* litellm_* x_mcp_* custom_llm_provider langfuse_* opik_* "
    // It could leave the counts out of a reply.
    "x_goog_fieldmask";

constexpr std::string_view kGatewayLabels =
    // Loggers
    "*callback* langfuse_* langsmith_* arize_* braintrust_* helicone_* humanloop_* literalai_* lunary_* opik "
    "opik_* phoenix_project_* posthog_* wandb_* weave_* gcs_bucket_name gcs_path_service_account gcs_log_id "
    "slack_webhook_url debug_langfuse existing_trace_id update_trace_keys mask_input mask_output logging "
    "turn_off_message_logging batch_ignore_default_logging standard_logging_* "
    // Guardrails
    "*guardrail* pillar_* policies applied_policies policy_sources "
    // Routing, caching and limits
    "tags *fallbacks model_group* model_info api_base caching_groups redis_namespace routing_decision "
    "is_silent_experiment max_iterations global_max_parallel_requests "
    // Its own state, the caller's identity included
    "_* litellm_* user_api_* headers hidden_params proxy_server_request requester_metadata secret_fields "
    "spend_logs_metadata";

constexpr std::string_view kAddressLabels = "*host *base*url *api*base *api*url *endpoint";

bool is_among(std::string_view name, std::string_view patterns) {
  std::string folded = without_case(name);
  std::ranges::replace_if(folded, [](char c) { return c == '-' || c == '.'; }, '_');
  for (std::string_view pattern; !(pattern = take_word(patterns)).empty();) {
    if (matches_pattern(pattern, folded)) return true;
  }
  return false;
}

}  // namespace

bool is_gateway_header(std::string_view name) {
  return is_among(name, kGatewayHeaders);
}

bool is_gateway_label(std::string_view key, bool holds_url) {
  return is_among(key, kGatewayLabels) || (holds_url && is_among(key, kAddressLabels));
}

}  // namespace postern::proxy::llm
