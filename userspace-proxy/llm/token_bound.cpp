#include "userspace-proxy/llm/token_bound.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace postern::proxy::llm {
namespace {

// Over any budget, and far from wrapping.
constexpr double kMaxBound = 0x1p51;

std::optional<double> stated_number(Inspection& inspection, Json object, std::string_view key) {
  constexpr std::size_t kMaxDigits = 32;
  const Json value = inspection.member(object, key);
  if (value.is_number() && value.text().size() <= kMaxDigits)
    return std::strtod(std::string(value.text()).c_str(), nullptr);
  if (value.is_given()) inspection.unreadable(fmt::format("{} is not a number", key));
  return std::nullopt;
}

double most_output(Inspection& inspection, const ModelRoute& route, Json request) {
  Json settings = request;
  if (route.api == Api::converse) settings = inspection.member(request, "inferenceConfig");
  if (route.api == Api::gemini) settings = inspection.member(request, "generationConfig");
  double each = 0;
  const auto read_limit = [&](std::string_view key) {
    // To some servers, less than one means no limit.
    if (const std::optional<double> limit = stated_number(inspection, settings, key))
      each = std::max(each, *limit < 1 ? kUnstatedOutputTokens : std::ceil(*limit));
  };
  if (settings.is_array()) inspection.unreadable("the settings of a call are a list");
  std::optional<double> choices;
  if (route.api == Api::converse) {
    read_limit("maxTokens");
  } else if (route.api == Api::gemini) {
    read_limit("maxOutputTokens");
    choices = stated_number(inspection, settings, "candidateCount");
  } else if (route.api == Api::chat) {
    read_limit("max_tokens");
    read_limit("max_completion_tokens");
    choices = stated_number(inspection, settings, "n");
  } else {
    read_limit(route.api == Api::responses || route.api == Api::search ? "max_output_tokens" : "max_tokens");
  }
  // ChatGPT's backend has no such limit, and gateways to it drop the field.
  if (each == 0 || route.by_codex) each = std::max<double>(each, kUnstatedOutputTokens);
  return each * std::max(std::ceil(choices.value_or(1)), 1.0);
}

}  // namespace

void add_to_bound(TokenBound& bound, Inspection& inspection, const ModelRoute& route, Json request,
                  const OtherInput& other) {
  const std::uint64_t files =
      other.unmeasured.empty() ? std::min(other.images * kImageTokens, kContextTokens) : kContextTokens;
  bound.input += request.text().size() - other.file_bytes + inspection.guard().preamble.size() +
                 kHiddenPromptTokens + files;
  bound.output = static_cast<std::uint64_t>(
      std::min(static_cast<double>(bound.output) + most_output(inspection, route, request), kMaxBound));
  if (bound.unmeasured.empty()) bound.unmeasured = other.unmeasured;
}

}  // namespace postern::proxy::llm
