// Appends one JSON object to a string, leaving out empty and zero fields.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/worker/flow_event.hpp"

namespace postern {

// It is written here, not by the JSON library, so that every character outside printable ASCII is escaped: a
// sandbox's text must do nothing to a terminal. A byte that is not UTF-8 becomes the character of its number.
class JsonLine {
 public:
  explicit JsonLine(std::string& out) : out_(out) { out_ += '{'; }

  JsonLine& text(std::string_view name, std::string_view value);
  JsonLine& number(std::string_view name, std::uint64_t value);
  JsonLine& flag(std::string_view name, bool value);
  // `joined` has commas between its items.
  JsonLine& list(std::string_view name, std::string_view joined);
  JsonLine& tokens(const TokenUsage& usage);
  // A value that is JSON already. What it means stays the same.
  JsonLine& json(std::string_view name, std::string_view value);
  // With no name, the object is an item of a list.
  JsonLine& open(std::string_view name = {});
  JsonLine& close();
  JsonLine& open_list(std::string_view name);
  JsonLine& close_list();

 private:
  void key(std::string_view name);
  void quote(std::string_view value);

  std::string& out_;
};

// As 2026-01-31T09:30:00.000000Z.
std::string format_time(std::chrono::system_clock::time_point time);
// Each takes any value, and gives "unknown" for one that it does not know.
std::string_view layer_name(Layer layer);
std::string_view verdict_name(Verdict verdict);
std::string_view action_name(Action action);

}  // namespace postern
