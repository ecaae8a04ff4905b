// Picks the token counts out of a reply, JSON or server-sent events, as it streams by. Its memory is fixed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "userspace-proxy/llm/route.hpp"

namespace postern::proxy::llm {

class UsageMeter {
 public:
  UsageMeter(Api api, bool events) : api_(api), events_(events) {}

  void feed(std::string_view bytes);
  // The latest counts, if there have been any.
  std::optional<TokenUsage> usage() const;

 private:
  void take_event_byte(char c);
  void take_json_byte(char c);
  void take_string_byte(char c);
  void end_number();
  std::uint64_t* counter();
  std::span<const std::string> path_in_usage() const;
  void end_value(char bracket);

  Api api_;
  bool events_;
  TokenUsage stated_;
  bool found_ = false;

  // Anthropic lists a call's steps under `iterations`, and leaves advisors and compactions out of its totals.
  struct Steps {
    TokenUsage in_totals;
    TokenUsage beside_totals;
  };
  TokenUsage step_;
  bool step_is_beside_totals_ = false;
  Steps open_steps_;  // of the list that is being read
  TokenUsage beside_totals_;

  std::size_t column_ = 0;
  bool is_data_line_ = true;
  bool after_return_ = false;

  std::array<std::string, 5> keys_;  // of the objects that are open; empty for an array
  std::string string_;               // the start of the latest one
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool after_colon_ = false;
  bool string_is_value_ = false;
  std::optional<std::uint64_t> number_;
};

}  // namespace postern::proxy::llm
