#include "common/policy/requests/operation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/policy/requests/query.hpp"

namespace postern {
namespace {

// In the order of Operation::Kind. Logs hold these words.
constexpr auto kKindWords =
    std::to_array<std::string_view>({"update", "delete", "query", "mutation", "subscription", "persisted",
                                     "tool", "resource", "prompt", "method"});

void append_text(std::string& text, const Operation& operation) {
  text.append(kKindWords.at(static_cast<std::size_t>(operation.kind))) += ':';
  for (const char c : operation.name) {
    if (c > ' ' && c <= '~' && c != ',' && c != '%') {
      text += c;
    } else {
      text += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
}

}  // namespace

Api Operation::api() const {
  if (kind <= Kind::delete_ref) return Api::git;
  return kind <= Kind::persisted_query ? Api::graphql : Api::mcp;
}

std::string Operation::text() const {
  std::string text;
  append_text(text, *this);
  return text;
}

std::optional<Operation> Operation::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const auto* word = std::ranges::find(kKindWords, text.substr(0, colon));
  if (colon == std::string_view::npos || word == kKindWords.end()) return std::nullopt;
  return Operation{static_cast<Kind>(word - kKindWords.begin()), decode_query_text(text.substr(colon + 1))};
}

std::string list_operations(std::span<const Operation> operations, std::size_t most) {
  constexpr std::size_t kRoomForCount = 32;
  std::string list;
  std::size_t left_out = 0;
  for (const Operation& operation : operations) {
    const std::size_t before = list.size();
    if (before + operation.name.size() + kRoomForCount <= most) {
      append_text(list, operation);
      list += ',';
      if (list.size() + kRoomForCount <= most) continue;
    }
    list.resize(before);
    ++left_out;
  }
  if (left_out > 0) return fmt::format("{}{}{}", list, kMoreOperations, left_out);
  if (!list.empty()) list.pop_back();
  return list;
}

}  // namespace postern
