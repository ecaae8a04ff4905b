// Takes out of a Chat Completions stream the last chunk, which postern asked for and the client did not. It
// has no choices[0], which many clients read.
#pragma once

#include <string>
#include <string_view>

namespace postern::proxy::llm {

// Each event goes on the moment that it is complete, and a long one sooner.
class UsageChunkFilter {
 public:
  static constexpr std::size_t kMaxHeldBytes = 8192;

  // What may go on now.
  std::string feed(std::string_view bytes);
  std::string finish() { return std::move(event_); }

 private:
  std::string event_;
  bool passing_ = false;  // the rest of a long event
  bool dropped_ = false;  // the event before
  bool line_is_empty_ = true;
  bool after_return_ = false;
};

}  // namespace postern::proxy::llm
