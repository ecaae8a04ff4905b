#include "userspace-proxy/llm/features.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/llm/gateways.hpp"
#include "userspace-proxy/llm/shapes.hpp"

namespace postern::proxy::llm {
namespace {

// Each level reads the bytes below it again. The APIs' own shapes need about twelve.
constexpr int kMaxContentDepth = 24;

// Without its version, as in web_search_20250305 and web_search_2025_08_26.
std::string_view family_of(std::string_view type) {
  const std::size_t date = type.rfind("_20", type.size() - std::min<std::size_t>(type.size(), 9));
  const bool dated = date != std::string_view::npos && type.size() - date >= 9 &&
                     type.find_first_not_of("0123456789_", date) == std::string_view::npos;
  return dated ? type.substr(0, date) : type;
}

bool is_data_url(Json value) {
  return value.string(5) == "data:";
}

// Neither base64 nor a file's ID has a colon.
bool could_be_url(Json value) {
  return value.is_string() && !is_data_url(value) &&
         (value.text().find(':') != std::string_view::npos ||
          contains_ignoring_case(value.text(), "\\u003a"));
}

bool is_off(Json value) {
  return !value.is_given() || value.text() == "false" || (value.is_array() && value.is_hollow());
}

const auto* entry_of(const auto& table, std::string_view key) {
  const auto found = table.find(key);
  return found == table.end() ? nullptr : &found->second;
}

// Where a value stands: under `key`, in an object of the shape `parent`.
struct Position {
  const Shape& parent;
  std::string_view key;
  int depth;
};

// NOLINTBEGIN(misc-no-recursion): kMaxContentDepth bounds it.
class FeatureCheck {
 public:
  FeatureCheck(Inspection& inspection, Api api) : inspection_(inspection), api_(api) {}

  void members(const Shape& shape, const Shape::Type* type, Json object, int depth) {
    for (Children each(object); !inspection_.fault() && each.next();) {
      const Position at{shape, each.key(), depth};
      const Member* member = type != nullptr ? entry_of(type->members, at.key) : nullptr;
      if (member == nullptr && at.key != "$") member = entry_of(shape.members, at.key);
      if (member == nullptr) member = entry_of(shape.members, "*");
      if (member == nullptr) {
        unknown(at);
      } else if (member->words.empty()) {
        value(*member->shape, each.value(), at);
      } else if (!is_off(each.value())) {
        need(member->words, "the field", at.key);
        value(*member->shape, each.value(), at);
      }
    }
  }

 private:
  // Below the top, the word names the level too, so that allowing `fallbacks` opens no field of that name in
  // a tool.
  void unknown(const Position& at, std::string_view what = "the field") {
    inspection_.need(at.depth == 0 ? std::string(at.key) : fmt::format("{}.{}", at.parent.name, at.key),
                     fmt::format("{} {}", what, cite(at.key)));
  }

  void need(std::string_view words, std::string_view what, std::string_view name) {
    const std::string_view shown = take_word(words, "!");
    inspection_.need(shown, fmt::format("{} {}", what, cite(name)),
                     {name, family_of(name), take_word(words, "!")});
  }

  void value(const Shape& shape, Json given, const Position& at) {
    if (!given.is_given() || shape.kind == Shape::Kind::unread) return;
    if (at.depth > kMaxContentDepth) return inspection_.unreadable("the content is nested too deeply");
    if (shape.kind == Shape::Kind::null) return unknown(at);
    if (shape.kind == Shape::Kind::labels) return labels(given);
    if (!given.is_array()) return item(shape, given, at);
    for (Children each(given); !inspection_.fault() && each.next();) {
      value(shape, each.value(), {at.parent, at.key, at.depth + (each.value().is_array() ? 1 : 0)});
    }
  }

  void item(const Shape& shape, Json given, const Position& at) {
    if (shape.kind != Shape::Kind::object)
      return given.is_object() ? unknown(at, "an object in") : scalar(shape.kind, given, at.key);
    if (given.is_object())
      return shape.name == "tool" ? tool(given, at.depth) : object(shape, given, at.depth);
    const Member* text = entry_of(shape.members, "$");
    text != nullptr ? value(*text->shape, given, at) : unknown(at, "a plain value in");
  }

  void scalar(Shape::Kind kind, Json given, std::string_view key) {
    using enum Shape::Kind;
    if ((kind == url && given.text() != "\"\"" && !is_data_url(given)) ||
        (kind == no_url && could_be_url(given)))
      inspection_.need("url_sources", "the URL in " + cite(key));
    if (kind == model) inspection_.check_model(given.string());
    if (kind != tool_name && kind != function_name) return;
    // LiteLLM goes by these names, and runs a tool of its own or the provider's in place of the client's.
    const std::string name = given.string();
    if (name == "litellm_web_search") need("web_search", "the tool", name);
    if (name == "litellm_code_execution") need("code_execution", "the tool", name);
    if (name == "web_search" && kind == tool_name) need("client_web_search", "a client's tool named", name);
  }

  void object(const Shape& shape, Json given, int depth) {
    if (shape.types.empty()) return members(shape, nullptr, given, depth + 1);
    const std::string name = inspection_.type_of(given);
    const Shape::Type* type = entry_of(shape.types, name.empty() ? "-" : family_of(name));
    if (type == nullptr && shape.name == "tool_choice") return tool(given, depth);
    if (type == nullptr)
      return unknown({shape, name.empty() ? "untyped" : name.c_str(), depth + 1}, "the type");
    if (!type->words.empty()) need(type->words, "the type", name);
    members(shape, type, given, depth + 1);
  }

  void tool(Json given, int depth) {
    const Shape& shape = shape_named("tool");
    const std::string name = inspection_.type_of(given);
    if (name.empty() && (api_ != Api::messages || !inspection_.member(given, "name").is_string()))
      return inspection_.need("untyped_tools", "a tool with no type");
    const Shape::Type* type = entry_of(shape.types, name.empty() ? "-" : family_of(name));
    if (type == nullptr) {
      need(family_of(name), "the tool", name);
      return value(shape, inspection_.member(given, "tools"), {shape, "tools", depth + 1});
    }
    if (name == "web_search" && inspection_.member(given, "external_web_access").text() == "false" &&
        is_off(inspection_.member(given, "indexed_web_access"))) {
      need("cached_web_search", "the tool", name);
    } else if (!type->words.empty()) {
      need(type->words, "the tool", name);
    }
    members(shape, type, given, depth + 1);
  }

  void labels(Json given) {
    if (!given.is_object()) return inspection_.need("metadata", "metadata that is no object");
    for (Children each(given); !inspection_.fault() && each.next();) {
      const Json label = each.value();
      if (label.is_object() || label.is_array() || is_gateway_label(each.key(), could_be_url(label)))
        inspection_.need("metadata", "the metadata " + cite(each.key()), {"metadata." + each.key()});
    }
  }

  Inspection& inspection_;
  Api api_;
};
// NOLINTEND(misc-no-recursion)

std::string_view root_shape(Api api) {
  if (api == Api::messages) return "messages";
  if (api == Api::chat) return "chat";
  return api == Api::search ? "search" : "responses";
}

}  // namespace

void check_features(Inspection& inspection, Api api, Json request) {
  if (api == Api::search) inspection.need("web_search", "Codex's search");
  FeatureCheck(inspection, api).members(shape_named(root_shape(api)), nullptr, request, 0);
}

}  // namespace postern::proxy::llm
