// YAML documents as plain values, built from yaml-cpp's events so that limits hold while it is parsed.
#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

constexpr std::size_t kMaxManifestDepth = 100;

struct YamlValue {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  Kind kind = Kind::null;
  int line = 1;
  int column = 1;
  std::string text;
  std::string_view tag;  // as yaml-cpp gives it: "?" for a plain scalar, and "!" for a quoted or block scalar
  std::vector<const YamlValue*> children;  // a mapping's keys and values alternate; an alias shares its value
};

enum class YamlDialect : std::uint8_t {
  strict,    // one document, with no merge key and no custom tag
  manifest,  // as Kubernetes reads it: any number of documents, any tag, and merge keys, which are expanded
};

struct YamlTree {
  std::string source;  // printable
  std::deque<YamlValue> values;
  std::set<std::string> tags;
  std::vector<const YamlValue*> documents;  // without the empty ones

  // Throws Error, with the place.
  YamlTree(std::string_view bytes, std::string_view name, YamlDialect dialect = YamlDialect::strict);
  YamlTree(const YamlTree&) = delete;
  YamlTree& operator=(const YamlTree&) = delete;

  [[noreturn]] void fail(int line, int column, std::string_view cause) const;
};

}  // namespace postern
