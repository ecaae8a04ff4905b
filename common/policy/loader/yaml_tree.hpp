// A YAML document as plain values, built from yaml-cpp's events so that limits hold while it is parsed.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

struct YamlValue {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  Kind kind = Kind::null;
  int line = 1;
  int column = 1;
  std::string text;
  std::vector<const YamlValue*> children;  // a mapping's keys and values alternate; an alias shares its value
};

struct YamlTree {
  std::string source;  // printable
  std::deque<YamlValue> values;
  const YamlValue* root = nullptr;

  // Throws Error, with the place.
  YamlTree(std::string_view bytes, std::string_view name);
  YamlTree(const YamlTree&) = delete;
  YamlTree& operator=(const YamlTree&) = delete;

  [[noreturn]] void fail(int line, int column, std::string_view cause) const;
};

}  // namespace postern
