#include "userspace-proxy/llm/shapes.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>
#include <string>

#include "userspace-proxy/llm/api_table.hpp"

namespace postern::proxy::llm {
namespace {

using Shapes = std::map<std::string_view, Shape>;

// In the order of Shape::Kind, after `object`.
constexpr auto kKindNames =
    std::to_array<std::string_view>({"scalar", "null", "unread", "url", "no_url", "image_data", "model",
                                     "labels", "tool_name", "function_name"});

// Removes and returns all from the first `mark` on.
std::string_view take_ending(std::string_view& text, char mark) {
  const std::string_view ending = text.substr(std::min(text.find(mark), text.size()));
  text.remove_suffix(ending.size());
  return ending;
}

Members read_members(Shapes& shapes, std::string_view text) {
  Members members;
  for (std::string_view key; !(key = take_word(text)).empty();) {
    if (key.starts_with('+')) {
      members.merge(Members(shapes.at(key.substr(1)).members));
      continue;
    }
    const bool brings_input = !take_ending(key, '~').empty();
    const std::string_view words = take_ending(key, '!');
    const std::string_view shape = take_ending(key, ':');
    members[key] = {&shapes[shape.empty() ? "scalar" : shape.substr(1)], words, brings_input};
  }
  return members;
}

void read_row(Shapes& shapes, std::string_view row) {
  const std::string_view name = take_word(row, " [");
  Shape& shape = shapes[name];
  shape.name = name;
  if (!row.starts_with('[')) return shape.members.merge(read_members(shapes, row));
  std::string_view types = take_word(row, "[]");
  for (std::string_view type; !(type = take_word(types)).empty();) {
    const bool brings_input = !take_ending(type, '~').empty();
    const std::string_view words = take_ending(type, '!');
    shape.types[type].words = words;
    shape.types[type].brings_input = brings_input;
    shape.types[type].members.merge(read_members(shapes, row.substr(1)));
  }
}

Shapes read_table(std::string_view table) {
  Shapes shapes;
  for (std::uint8_t kind = 0; const std::string_view name : kKindNames)
    shapes[name] = {.name = name, .kind = static_cast<Shape::Kind>(++kind)};
  while (!table.empty()) {
    std::size_t end = table.find('\n');
    while (table.substr(end).starts_with("\n ")) end = table.find('\n', end + 1);
    if (end > 0 && !table.starts_with('#')) read_row(shapes, table.substr(0, end));
    table.remove_prefix(end + 1);
  }
  for (const auto& [name, shape] : shapes) {
    if (shape.name.empty()) throw std::logic_error("the API table has no row for " + std::string(name));
  }
  return shapes;
}

}  // namespace

const Shape& shape_named(std::string_view name) {
  static const Shapes kShapes = read_table(kApiTable);
  return kShapes.at(name);
}

std::string_view take_word(std::string_view& text, std::string_view separators) {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace postern::proxy::llm
