// The table of api_table.hpp, ready for look-ups.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <string_view>

namespace postern::proxy::llm {

struct Shape;

struct Member {
  const Shape* shape = nullptr;
  std::string_view words;  // each after a '!'
  bool brings_input = false;
};

// The table's names are few and fixed, so little of a name need be read.
struct NameHash {
  std::size_t operator()(std::string_view name) const {
    return name.empty() ? 0
                        : name.size() << 16U | static_cast<std::size_t>(name.front()) << 8U |
                              static_cast<unsigned char>(name.back());
  }
};
template <typename Value>
using ByName = boost::unordered_flat_map<std::string_view, Value, NameHash>;
using Members = ByName<Member>;

struct Shape {
  enum class Kind : std::uint8_t {
    object,
    scalar,
    null,           // a field of a reply that a client sends back, with no value
    unread,         // a schema, a tool's input, or other data that no server acts on
    url,            // which the provider fetches, unless it is data:
    no_url,         // base64 or a file's ID, in whose place gateways take a URL too
    image_data,     // likewise, and base64 of an image
    model,          // a name, held to the guard's `models`
    labels,         // `metadata`
    tool_name,      // at the top of a tool
    function_name,  // inside a tool of Chat Completions
  };
  struct Type {
    std::string_view words;
    bool brings_input = false;
    Members members;
  };

  std::string_view name;
  Kind kind = Kind::object;
  Members members;
  ByName<Type> types;  // empty if its members do not depend on `type`
};

// The table must have it.
const Shape& shape_named(std::string_view name);

// Removes and returns the first word of `text`; empty at its end.
std::string_view take_word(std::string_view& text, std::string_view separators = " \n");

}  // namespace postern::proxy::llm
