// Small questions about a message's fields. All of them ignore case.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "common/policy/requests/logins.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

using Names = std::initializer_list<std::string_view>;

inline bool starts_ignoring_case(std::string_view text, std::string_view start) {
  return equal_ignoring_case(text.substr(0, start.size()), start);
}

inline bool contains_ignoring_case(std::string_view text, std::string_view part) {
  for (; text.size() >= part.size(); text.remove_prefix(1)) {
    if (starts_ignoring_case(text, part)) return true;
  }
  return false;
}

inline bool is_one_of(std::string_view text, Names names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return equal_ignoring_case(text, name); });
}

// Of the first such field; empty if there is none.
inline std::string_view value_of(const Fields& fields, std::string_view name) {
  const auto found =
      std::ranges::find_if(fields, [&](const Field& field) { return equal_ignoring_case(field.name, name); });
  return found == fields.end() ? std::string_view() : found->value;
}

inline void drop_fields(Fields& fields, Names names) {
  std::erase_if(fields, [&](const Field& field) { return is_one_of(field.name, names); });
}

}  // namespace postern::proxy
