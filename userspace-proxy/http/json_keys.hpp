// Picks the keys of the outermost object out of a stream of JSON, in constant memory. It validates nothing.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace postern::proxy {

class JsonKeys {
 public:
  // Each key comes with its escapes decoded, and cut short if it is long.
  void feed(std::string_view bytes, const std::function<void(std::string_view)>& on_key);

 private:
  void take_structure(char c);
  void take_escaped(char c);

  std::size_t depth_ = 0;
  bool in_object_ = false;  // the outermost value is one
  bool key_is_next_ = false;
  bool in_string_ = false;
  bool in_key_ = false;
  std::string key_;
  std::string escape_;  // from its backslash on
};

}  // namespace postern::proxy
