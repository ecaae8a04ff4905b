#include "common/policy/loader/yaml_reader.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/descriptor.hpp"
#include "common/policy/loader/yaml_tree.hpp"
#include "common/text_encoding.hpp"

namespace postern {
namespace {

using Kind = YamlValue::Kind;

std::string describe(const YamlValue& value) {
  switch (value.kind) {
    case Kind::scalar:
      return quote(value.text);
    case Kind::list:
      return "a list";
    case Kind::mapping:
      return "a mapping";
    case Kind::null:
      break;
  }
  return "nothing";
}

}  // namespace

std::string read_yaml_file(const std::filesystem::path& file, std::string_view what) {
  const std::string name = printable(file.native());
  const Descriptor input(
      check(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY), "open the {} {}", what, name));
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (true) {
    const ssize_t count = ::read(input.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (check(count, "read the {} {}", what, name) == 0) break;
    bytes.append(buffer.data(), static_cast<std::size_t>(count));
    if (bytes.size() > kMaxYamlBytes) {
      throw Error("{}: the {} is larger than the limit of {} MiB", name, what, kMaxYamlBytes >> 20U);
    }
  }
  try {
    return decode_text(bytes);
  } catch (const Error& error) {
    throw Error("{}: {}", name, error.what());
  }
}

YamlNode YamlNode::parse(std::string_view bytes, std::string_view source) {
  auto tree = std::make_shared<const YamlTree>(bytes, source);
  static const YamlValue kEmpty;
  const YamlValue* root = tree->documents.empty() ? &kEmpty : tree->documents.front();
  return {std::move(tree), root, ""};
}

bool YamlNode::is_null() const {
  return value_->kind == Kind::null;
}

bool YamlNode::is_mapping() const {
  return value_->kind == Kind::mapping;
}

bool YamlNode::is_list() const {
  return value_->kind == Kind::list;
}

const std::string& YamlNode::text() const {
  if (value_->kind != Kind::scalar) fail("expected a single value, but found {}", describe(*value_));
  if (!is_utf8(value_->text)) fail("{} is not UTF-8: save the file as UTF-8", quote(value_->text));
  return value_->text;
}

bool YamlNode::boolean() const {
  const std::string word = to_lower(trim(text()));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail("expected true or false, but found {}", quote(text()));
}

std::int64_t YamlNode::integer(std::int64_t least, std::int64_t most) const {
  const auto number = parse_decimal(trim(text()));
  if (!number || *number < least || *number > most) {
    fail("expected a whole number from {} to {}, but found {}", least, most, quote(text()));
  }
  return *number;
}

std::vector<YamlNode> YamlNode::items() const {
  if (value_->kind != Kind::list && !is_null()) {
    fail("expected a list, but found {}: put it in [ ], or start each item with \"- \"", describe(*value_));
  }
  std::vector<YamlNode> nodes;
  nodes.reserve(value_->children.size());
  for (const YamlValue* child : value_->children) nodes.push_back({tree_, child, field_});
  return nodes;
}

const std::vector<const YamlValue*>& YamlNode::members() const {
  if (!is_mapping() && !is_null()) fail("expected fields (name: value), but found {}", describe(*value_));
  return value_->children;
}

void YamlNode::allow_fields(const std::vector<std::string_view>& known) const {
  const auto& children = members();
  for (std::size_t i = 0; i < children.size(); i += 2) {
    const std::string& name = children[i]->text;
    if (std::ranges::find(known, name) != known.end()) continue;
    const YamlNode key(tree_, children[i], field_);
    const std::string suggestion = suggest_name(name, known);
    if (!suggestion.empty()) key.fail("unknown field {}{}", quote(name), suggestion);
    key.fail("unknown field {}: the fields here are {}", quote(name), fmt::join(known, ", "));
  }
}

std::vector<YamlNode> YamlNode::keys() const {
  const auto& children = members();
  std::vector<YamlNode> nodes;
  for (std::size_t i = 0; i < children.size(); i += 2) nodes.push_back({tree_, children[i], field_});
  return nodes;
}

std::optional<YamlNode> YamlNode::find(std::string_view field) const {
  const auto& children = members();
  for (std::size_t i = 0; i < children.size(); i += 2) {
    if (children[i]->text == field) return YamlNode(tree_, children[i + 1], children[i]->text);
  }
  return std::nullopt;
}

YamlNode YamlNode::require(std::string_view field) const {
  auto found = find(field);
  if (!found) fail("the field {} is missing", quote(field));
  return std::move(*found);
}

std::vector<YamlNode> YamlNode::items_of(std::string_view field) const {
  const auto found = find(field);
  return found ? found->items() : std::vector<YamlNode>{};
}

void YamlNode::raise(std::string_view cause) const {
  if (field_.empty()) tree_->fail(value_->line, value_->column, cause);
  tree_->fail(value_->line, value_->column, fmt::format("{}: {}", printable(field_), cause));
}

}  // namespace postern
