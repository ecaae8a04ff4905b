// The table of api_table.hpp, ready for look-ups.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace postern::proxy::llm {

struct Shape;

struct Member {
  const Shape* shape = nullptr;
  std::string_view words;  // each after a '!'
};
using Members = std::map<std::string_view, Member>;

struct Shape {
  enum class Kind : std::uint8_t {
    object,
    scalar,
    null,           // a field of a reply that a client sends back, with no value
    unread,         // a schema, a tool's input, or other data that no server acts on
    url,            // which the provider fetches, unless it is data:
    no_url,         // base64 or a file's ID, in whose place gateways take a URL too
    model,          // a name, held to the guard's `models`
    labels,         // `metadata`
    tool_name,      // at the top of a tool
    function_name,  // inside a tool of Chat Completions
  };
  struct Type {
    std::string_view words;
    Members members;
  };

  std::string_view name;
  Kind kind = Kind::object;
  Members members;
  std::map<std::string_view, Type> types;  // empty if its members do not depend on `type`
};

// The table must have it.
const Shape& shape_named(std::string_view name);

// Removes and returns the first word of `text`; empty at its end.
std::string_view take_word(std::string_view& text, std::string_view separators = " \n");

}  // namespace postern::proxy::llm
