// Strict reading of one YAML or JSON document, with limits, and errors that say where.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.hpp"
#include "common/words.hpp"

namespace postern {

constexpr std::size_t kMaxYamlBytes = 4U << 20U;
constexpr std::size_t kMaxYamlDepth = 32;
constexpr std::size_t kMaxYamlAliases = 20'000;
// Both with every alias expanded.
constexpr std::size_t kMaxYamlValues = 1'000'000;
constexpr std::size_t kMaxYamlExpandedBytes = 8U << 20U;

// Reads at most kMaxYamlBytes from a file or a pipe, and returns them as UTF-8. `what` is for messages:
// "policy".
std::string read_yaml_file(const std::filesystem::path& file, std::string_view what);

struct YamlTree;
struct YamlValue;

// A value in a document, which it keeps alive. Every accessor throws Error, as
// "<source>:<line>:<column>: <field>: <cause>", if the value is of another kind.
class YamlNode {
 public:
  // Refuses duplicate keys, merge keys, tags, control bytes and a second document. No document is a null.
  static YamlNode parse(std::string_view bytes, std::string_view source);

  bool is_null() const;
  bool is_mapping() const;
  bool is_list() const;

  // Scalars, quoted or not.
  const std::string& text() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;

  // A null is an empty list, or an empty mapping.
  std::vector<YamlNode> items() const;
  // Refuses every field but those `known`, naming the nearest.
  void allow_fields(const std::vector<std::string_view>& known) const;
  // The keys of a mapping whose fields the user names.
  std::vector<YamlNode> keys() const;
  // A field that is there with no value is found, as a null.
  std::optional<YamlNode> find(std::string_view field) const;
  YamlNode require(std::string_view field) const;
  // The items of a list that may be missing or null.
  std::vector<YamlNode> items_of(std::string_view field) const;

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    raise(fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  YamlNode(std::shared_ptr<const YamlTree> tree, const YamlValue* value, std::string_view field)
      : tree_(std::move(tree)), value_(value), field_(field) {}

  [[noreturn]] void raise(std::string_view cause) const;
  const std::vector<const YamlValue*>& members() const;

  std::shared_ptr<const YamlTree> tree_;
  const YamlValue* value_;
  std::string_view field_;  // the nearest key above the value
};

}  // namespace postern
