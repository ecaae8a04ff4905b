#include "userspace-proxy/mcp/arguments.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>

namespace postern::proxy::mcp {
namespace {

// A collision could only refuse.
struct NameHashes {
  std::size_t loose;
  std::size_t caseless;

  auto operator<=>(const NameHashes&) const = default;
};

std::size_t loose_hash(std::string_view name) {
  return std::hash<std::string>()(loosely(name));
}

void add_argument(std::vector<ToolArgument>& arguments, const std::string& name, Json value,
                  std::size_t& room) {
  const std::size_t most = std::min(room, kMaxArgumentBytes);
  std::size_t size = sizeof(ToolArgument) + name.size();
  std::vector<std::string> values;
  const auto add = [&](Json item) {
    size += sizeof(std::string);
    std::optional<std::string> text = size <= most ? scalar_text(item, most - size) : std::nullopt;
    if (text) size += values.emplace_back(std::move(*text)).size();
    return text.has_value();
  };
  if (value.is_array()) {
    for (Children item(value); item.next();) {
      if (!add(item.value())) return;
    }
  } else {
    add(value);
  }
  if (values.empty()) return;
  room -= size;
  arguments.push_back({name, std::move(values)});
}

}  // namespace

std::optional<std::string> scalar_text(Json value, std::size_t most) {
  constexpr std::size_t kLongestEscape = 6;
  if (!value.is_given() || value.is_object() || value.is_array()) return std::nullopt;
  if (value.text().size() > most * kLongestEscape + 2) return std::nullopt;
  std::string text = value.is_string() ? value.string(most + 1) : std::string(value.text());
  if (text.size() > most) return std::nullopt;
  return text;
}

std::optional<std::vector<ToolArgument>> read_arguments(Json arguments, std::size_t& room) {
  constexpr std::size_t kUsualCount = 4;
  std::vector<ToolArgument> found;
  if (!arguments.is_object() || arguments.is_hollow()) return found;
  found.reserve(kUsualCount);
  boost::container::small_vector<NameHashes, 16> names;
  for (Children member(arguments); member.next();) {
    names.push_back({loose_hash(member.key()), std::hash<std::string>()(without_case(member.key()))});
    add_argument(found, member.key(), member.value(), room);
  }
  std::ranges::sort(names);
  if (std::ranges::adjacent_find(names) != names.end()) return std::nullopt;
  if (std::ranges::adjacent_find(names, {}, &NameHashes::loose) != names.end()) {
    std::erase_if(found, [&](const ToolArgument& argument) {
      return std::ranges::equal_range(names, loose_hash(argument.name), {}, &NameHashes::loose).size() > 1;
    });
  }
  return found;
}

}  // namespace postern::proxy::mcp
