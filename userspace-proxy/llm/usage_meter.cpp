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
  if (name == "input_tokens" || name == "prompt_tokens") return &usage.input;
  if (name == "output_tokens" || name == "completion_tokens") return &usage.output;
  if (name == "cache_read_input_tokens") return &usage.cache_read;
  return name == "cache_creation_input_tokens" ? &usage.cache_write : nullptr;
}

bool is_in_step(std::span<const std::string> path) {
  return path.size() == 3 && path[0] == "iterations";
}

}  // namespace

void UsageMeter::feed(std::string_view bytes) {
  for (const char c : bytes) events_ ? take_event_byte(c) : take_json_byte(c);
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
    if (depth_ > 0 && depth_ <= keys_.size()) keys_[depth_ - 1] = string_;
  } else if (c == '{' || c == '[') {
    if (++depth_ <= keys_.size()) keys_[depth_ - 1].clear();
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    end_value(c);
    --depth_;
  }
}

void UsageMeter::end_number() {
  if (!number_) return;
  if (std::uint64_t* count = counter()) {
    // Counts only grow, and a gateway's last event may repeat some as zero.
    *count = std::max(*count, *number_);
    found_ = true;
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
  if (events_ && path[0] == (api_ == Api::messages ? "message" : "response")) path = path.subspan(1);
  return path[0] == "usage" ? path.subspan(1) : path.first(0);
}

std::uint64_t* UsageMeter::counter() {
  const auto path = path_in_usage();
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
  // OpenAI counts cached tokens as input too.
  if (api_ != Api::messages) usage.input -= std::min(usage.input, usage.cache_read + usage.cache_write);
  return usage;
}

}  // namespace postern::proxy::llm
