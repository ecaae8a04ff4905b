// Picks the token counts out of a reply as it streams by. Its memory is bounded.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "userspace-proxy/llm/event_stream.hpp"
#include "userspace-proxy/llm/route.hpp"

namespace postern::proxy::llm {

enum class Framing : std::uint8_t { json, events, aws_events };

class UsageMeter {
 public:
  UsageMeter(Api api, Framing framing) : api_(api), framing_(framing) {}

  void feed(std::string_view bytes);
  // The latest counts, if there have been any.
  std::optional<TokenUsage> usage() const;
  // Is usage() all that the call has used? `ended` is true once the whole reply has come.
  bool is_final(bool ended) const;

 private:
  void take_event_byte(char c);
  void take_json_byte(char c);
  void take_string_byte(char c);
  void end_number();
  void end_key();
  std::uint64_t* counter();
  std::span<const std::string> path_in_usage() const;
  void end_value(char bracket);

  Api api_;
  Framing framing_;
  EventStreamReader aws_events_;
  TokenUsage stated_;
  bool found_ = false;
  bool states_output_ = false;  // elsewhere than in the event that starts a message
  bool is_closed_ = false;      // so is the document that stated it
  bool is_finished_ = false;    // by Chat's [DONE], or Gemini's reason for an end

  std::uint64_t tool_input_ = 0;
  std::uint64_t total_ = 0;  // Gemini leaves its thoughts out of its output, in Chat Completions too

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
