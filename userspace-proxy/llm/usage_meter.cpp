#include "userspace-proxy/llm/usage_meter.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace postern::proxy::llm {
namespace {

constexpr std::size_t kMaxUsageKeyLength = 32;
// Sums of counts must not wrap, whatever an origin says.
constexpr std::uint64_t kMaxTokens = 1'000'000'000'000;

void combine(TokenUsage& into, const TokenUsage& other, const auto& operation) {
  for (const auto count :
       {&TokenUsage::input, &TokenUsage::output, &TokenUsage::cache_read, &TokenUsage::cache_write})
    into.*count = std::min(operation(into.*count, other.*count), kMaxTokens);
}

std::uint64_t* counter_named(TokenUsage& usage, std::string_view name) {
  if (name == "input_tokens" || name == "prompt_tokens" || name == "inputTokens" ||
      name == "promptTokenCount")
    return &usage.input;
  if (name == "output_tokens" || name == "completion_tokens" || name == "outputTokens") return &usage.output;
  if (name == "cache_read_input_tokens" || name == "cacheReadInputTokens" ||
      name == "cachedContentTokenCount")
    return &usage.cache_read;
  return name == "cache_creation_input_tokens" || name == "cacheWriteInputTokens" ? &usage.cache_write
                                                                                  : nullptr;
}

bool is_in_step(std::span<const std::string> path) {
  return path.size() == 3 && path[0] == "iterations";
}

}  // namespace

void UsageMeter::feed(std::string_view bytes) {
  if (framing_ == Framing::aws_events) {
    return aws_events_.feed(bytes, [this](std::string_view event) {
      for (const char c : event) take_json_byte(c);
      end_number();
      depth_ = 0;
      in_string_ = escaped_ = false;
    });
  }
  for (const char c : bytes) framing_ == Framing::events ? take_event_byte(c) : take_json_byte(c);
}

void UsageMeter::take_event_byte(char c) {
  constexpr std::string_view kData = "data:";
  if (std::exchange(after_return_, c == '\r') && c == '\n') return;
  if (c == '\r' || c == '\n') {
    end_number();
    if (column_ == 0) depth_ = 0;
    column_ = 0;
    is_data_line_ = true;
    in_string_ = escaped_ = false;
  } else if (column_ < kData.size()) {
    is_data_line_ = c == kData[column_++] && is_data_line_;
  } else if (is_data_line_) {
    take_json_byte(c);
  }
}

void UsageMeter::take_string_byte(char c) {
  if (!escaped_ && c == '"') {
    in_string_ = false;
    if (string_is_value_ && is_in_step(path_in_usage()) && path_in_usage()[2] == "type")
      step_is_beside_totals_ = string_ != "message" && string_ != "fallback_message";
    return;
  }
  escaped_ = !escaped_ && c == '\\';
  if (string_.size() < kMaxUsageKeyLength) string_ += c;
}

void UsageMeter::take_json_byte(char c) {
  if (in_string_) return take_string_byte(c);
  if (c >= '0' && c <= '9' && after_colon_) {
    number_ = std::min(number_.value_or(0) * 10 + static_cast<std::uint64_t>(c - '0'), kMaxTokens);
    return;
  }
  end_number();
  if (c == ' ' || c == '\t' || c == '\r' || c == '\n') return;
  string_is_value_ = std::exchange(after_colon_, c == ':');
  if (c == '"') {
    in_string_ = true;
    string_.clear();
  } else if (c == ':') {
    end_key();
  } else if (c == 'D') {
    is_finished_ = is_finished_ || (api_ == Api::chat && depth_ == 1);
  } else if (c == '{' || c == '[') {
    if (++depth_ <= keys_.size()) keys_[depth_ - 1].clear();
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    end_value(c);
    if (--depth_ == 0) is_closed_ = states_output_;
  }
}

void UsageMeter::end_key() {
  if (depth_ == 0 || depth_ > keys_.size()) return;
  keys_[depth_ - 1] = string_;
  if (api_ != Api::gemini) return;
  const std::size_t top = keys_[0].empty() ? 1 : 0;
  is_finished_ = is_finished_ ||
                 (depth_ == top + 3 && keys_[top] == "candidates" && string_ == "finishReason") ||
                 (depth_ == top + 2 && keys_[top] == "promptFeedback" && string_ == "blockReason");
}

void UsageMeter::end_number() {
  if (!number_) return;
  if (std::uint64_t* count = counter()) {
    // Counts only grow, and a gateway's last event may repeat some as zero.
    *count = std::max(*count, *number_);
    found_ = true;
    if ((count == &stated_.output && keys_[0] != "message") || count == &total_) states_output_ = true;
  }
  number_.reset();
}

// Each event repeats the whole list of steps so far.
void UsageMeter::end_value(char bracket) {
  const auto path = path_in_usage();
  if (bracket == '}' && is_in_step(path)) {
    combine(std::exchange(step_is_beside_totals_, false) ? open_steps_.beside_totals : open_steps_.in_totals,
            std::exchange(step_, {}), std::plus());
  } else if (bracket == ']' && path.size() == 2 && path[0] == "iterations") {
    combine(stated_, open_steps_.in_totals, std::ranges::max);
    combine(beside_totals_, open_steps_.beside_totals, std::ranges::max);
    open_steps_ = {};
  }
}

// Only the provider's own `usage` counts: the model and the sandbox can put that key deeper down.
std::span<const std::string> UsageMeter::path_in_usage() const {
  if (depth_ < 2 || depth_ > keys_.size()) return {};
  std::span<const std::string> path(keys_.data(), depth_);
  // Without alt=sse, Gemini streams a list.
  if (api_ == Api::gemini && path[0].empty()) path = path.subspan(1);
  if (api_ == Api::gemini) return path[0] == "usageMetadata" ? path.subspan(1) : path.first(0);
  if (framing_ != Framing::json && path[0] == (api_ == Api::messages ? "message" : "response"))
    path = path.subspan(1);
  return path[0] == "usage" ? path.subspan(1) : path.first(0);
}

std::uint64_t* UsageMeter::counter() {
  const auto path = path_in_usage();
  if (path.size() == 1 && path[0] == (api_ == Api::chat ? "total_tokens" : "totalTokenCount")) return &total_;
  if (path.size() == 1 && path[0] == "toolUsePromptTokenCount") return &tool_input_;
  if (path.size() == 1) return counter_named(stated_, path[0]);
  if (is_in_step(path)) return counter_named(step_, path[2]);
  if (path.size() == 2 && (path[0] == "input_tokens_details" || path[0] == "prompt_tokens_details")) {
    if (path[1] == "cached_tokens") return &stated_.cache_read;
    if (path[1] == "cache_write_tokens") return &stated_.cache_write;
  }
  return nullptr;
}

std::optional<TokenUsage> UsageMeter::usage() const {
  if (!found_) return std::nullopt;
  TokenUsage usage = stated_;
  combine(usage, beside_totals_, std::plus());
  usage.input += tool_input_;
  usage.output = std::max(usage.output, total_ - std::min(total_, usage.input));
  // OpenAI and Google count cached tokens as input too.
  if (api_ != Api::messages && api_ != Api::converse)
    usage.input -= std::min(usage.input, usage.cache_read + usage.cache_write);
  return usage;
}

// A client may leave as soon as it has the last event, and a stream may end cleanly after an error. Chat and
// Gemini may state counts along the way, and a gateway may state zeros for a call that has not run yet.
bool UsageMeter::is_final(bool ended) const {
  if (!is_closed_ || stated_.input + stated_.cache_read + stated_.cache_write == 0) return false;
  if (api_ == Api::gemini) return ended && is_finished_;
  if (api_ == Api::chat) return ended || is_finished_;
  return ended || stated_.output > 0;
}

}  // namespace postern::proxy::llm
