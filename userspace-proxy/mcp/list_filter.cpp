#include "userspace-proxy/mcp/list_filter.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "userspace-proxy/mcp/uri_template.hpp"

namespace postern::proxy::mcp {

struct ListFilter::List {
  std::string_view key;
  std::string_view name_key;
  Operation::Kind kind;
};

std::optional<Fault> ListFilter::feed(std::string_view bytes, std::string& passed) {
  if (!is_event_stream_) return take_json(bytes, passed);
  while (!bytes.empty()) {
    const char* const start = bytes.begin();
    const EventLines::Part part = lines_.take(bytes);
    const std::string_view text(start, bytes.begin());
    if (part == EventLines::Part::end_of_event) {
      end_entry(false, passed);
      place_ = {};
    }
    if (part == EventLines::Part::data) {
      if (auto fault = take_json(text, passed)) return fault;
    } else if (entry_.view().empty()) {
      passed += text;
    } else if (auto fault = entry_.append(text)) {
      return fault;
    }
  }
  return std::nullopt;
}

std::optional<Fault> ListFilter::take_json(std::string_view bytes, std::string& passed) {
  while (!bytes.empty()) {
    const char* const start = bytes.begin();
    const Token token = place_.tokens.take(bytes);
    const std::string_view text(start, bytes.begin());
    if (place_.list == nullptr) {
      look_for_list(token);
      passed += text;
    } else if (auto fault = take_in_list(token, text, passed)) {
      return fault;
    }
  }
  return std::nullopt;
}

void ListFilter::look_for_list(Token token) {
  static constexpr auto kLists =
      std::to_array<List>({{"tools", "name", Operation::Kind::tool},
                           {"resources", "uri", Operation::Kind::resource},
                           {"resourceTemplates", "uriTemplate", Operation::Kind::resource},
                           {"prompts", "name", Operation::Kind::prompt}});
  if (token == Token::blank) return;
  const std::size_t depth = place_.tokens.depth();
  const List* announced = std::exchange(place_.announced, nullptr);
  if (depth == 1 && (token == Token::object || token == Token::array)) {
    place_.message_depth = token == Token::array ? 2 : 1;
  } else if (token == Token::array) {
    place_.list = announced;
    place_.kept_any = false;
  } else if (token == Token::colon && depth == place_.message_depth) {
    place_.in_result = place_.tokens.string() == "result";
  } else if (token == Token::colon && depth == place_.message_depth + 1 && place_.in_result) {
    const auto* found = std::ranges::find(kLists, place_.tokens.string().value_or(""), &List::key);
    if (found != kLists.end()) place_.announced = found;
  }
}

std::optional<Fault> ListFilter::take_in_list(Token token, std::string_view text, std::string& passed) {
  const std::size_t depth = place_.tokens.depth(), list_depth = place_.message_depth + 2;
  // What is still held at a comma or at the list's end is no object.
  if (depth < list_depth || (depth == list_depth && token == Token::comma)) end_entry(false, passed);
  if (depth < list_depth) place_.list = nullptr;
  if (entry_.view().empty()) {
    if (depth < list_depth || token == Token::blank) {
      passed += text;
      return std::nullopt;
    }
    lines_at_entry_ = lines_;
  }
  if (auto fault = entry_.append(text)) return fault;
  if (depth == list_depth + 1) look_for_name(token);
  if (depth == list_depth && token == Token::close) end_entry(place_.entry_allowed.value_or(false), passed);
  return std::nullopt;
}

// If the entry has its name twice, both must be allowed.
void ListFilter::look_for_name(Token token) {
  if (token == Token::blank || token == Token::unfinished) return;
  const List& list = *place_.list;
  if (!std::exchange(place_.name_is_next, token == Token::colon && place_.tokens.string() == list.name_key))
    return;
  std::optional<std::string> name = token == Token::string ? place_.tokens.string() : std::nullopt;
  if (name && list.name_key == "uriTemplate") name = fill_template(*name);
  place_.entry_allowed =
      place_.entry_allowed.value_or(true) && name && allows_({list.kind, std::move(*name)});
}

void ListFilter::end_entry(bool keep, std::string& passed) {
  std::string_view held = entry_.view();
  if (held.empty()) return;
  if (keep) {
    passed += held.substr(held.starts_with(',') && !place_.kept_any ? 1 : 0);
    place_.kept_any = true;
  } else {
    ++entries_cut_;
    // An event's ID may stand between two lines of an entry.
    while (is_event_stream_ && !held.empty()) {
      const char* const start = held.begin();
      if (lines_at_entry_.take(held) != EventLines::Part::data) passed.append(start, held.begin());
    }
  }
  entry_.release();
  place_.entry_allowed.reset();
  place_.name_is_next = false;
}

}  // namespace postern::proxy::mcp
