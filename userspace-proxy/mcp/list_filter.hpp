// Cuts entries out of the lists in a reply, as it streams. It holds one entry at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/policy/requests/operation.hpp"
#include "userspace-proxy/body/held_body.hpp"
#include "userspace-proxy/mcp/event_lines.hpp"
#include "userspace-proxy/mcp/json_tokens.hpp"

namespace postern::proxy::mcp {

constexpr std::size_t kMaxEntryBytes = std::size_t{4} << 20U;

// A list is the array `tools`, `resources`, `resourceTemplates` or `prompts` in a message's `result`. An
// entry without a readable name is cut too, and so is one that the reply leaves unfinished.
class ListFilter {
 public:
  using Allows = std::function<bool(const Operation&)>;

  // `entry` is where it holds one.
  ListFilter(bool is_event_stream, Allows allows, HeldBody& entry)
      : is_event_stream_(is_event_stream), allows_(std::move(allows)), entry_(entry) {}

  // Appends what the client may see. After a fault it must not be called again.
  std::optional<Fault> feed(std::string_view bytes, std::string& passed);
  std::size_t entries_cut() const { return entries_cut_; }

 private:
  struct List;
  // How far one JSON text has been read.
  struct Place {
    JsonTokens tokens;
    std::size_t message_depth = 1;  // 2 in a batch
    bool in_result = false;
    const List* announced = nullptr;  // by the key that has just been read
    const List* list = nullptr;
    bool kept_any = false;
    bool name_is_next = false;
    std::optional<bool> entry_allowed;
  };

  std::optional<Fault> take_json(std::string_view bytes, std::string& passed);
  void look_for_list(Token token);
  std::optional<Fault> take_in_list(Token token, std::string_view text, std::string& passed);
  void look_for_name(Token token);
  void end_entry(bool keep, std::string& passed);

  bool is_event_stream_;
  Allows allows_;
  HeldBody& entry_;  // with the comma before it, and any framing within it
  EventLines lines_;
  EventLines lines_at_entry_;
  Place place_;
  std::size_t entries_cut_ = 0;
};

}  // namespace postern::proxy::mcp
