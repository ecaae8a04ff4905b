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
  bool brings_input = false;
};

// Most steps of a look-up need not read the names.
struct ShorterFirst {
  bool operator()(std::string_view one, std::string_view other) const {
    if (one.size() != other.size() || one.empty()) return one.size() < other.size();
    return one.front() != other.front() ? one.front() < other.front() : one < other;
  }
};
using Members = std::map<std::string_view, Member, ShorterFirst>;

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
  std::map<std::string_view, Type, ShorterFirst> types;  // empty if its members do not depend on `type`
};

// The table must have it.
const Shape& shape_named(std::string_view name);

// Removes and returns the first word of `text`; empty at its end.
std::string_view take_word(std::string_view& text, std::string_view separators = " \n");

}  // namespace postern::proxy::llm
