#include "userspace-proxy/llm/features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/llm/gateways.hpp"
#include "userspace-proxy/llm/shapes.hpp"

namespace postern::proxy::llm {
namespace {

// Each level reads the bytes below it again. The APIs' own shapes need about twelve.
constexpr int kMaxContentDepth = 24;

// Without its version, as in web_search_20250305 and web_search_2025_08_26.
std::string_view family_of(std::string_view type) {
  if (type.empty() || type.back() > '_') return type;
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
  const std::string_view text = value.text();
  if (!value.is_string() || is_data_url(value)) return false;
  const auto has = [text](std::string_view part) { return text.find(part) != std::string_view::npos; };
  return has(":") || has("\\u003a") || has("\\u003A");
}

bool is_off(Json value) {
  return !value.is_given() || value.text() == "false" || (value.is_array() && value.is_hollow());
}

std::string in_camel_case(std::string_view key) {
  std::string result;
  for (const char c : key) {
    if (c >= 'a' && c <= 'z' && result.size() > 1 && result.back() == '_') {
      result.back() = static_cast<char>(c - 'a' + 'A');
    } else {
      result += c;
    }
  }
  return result;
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
  const Json& holder;  // that object, or a list under the key
};

// NOLINTBEGIN(misc-no-recursion): kMaxContentDepth bounds it.
class FeatureCheck {
 public:
  FeatureCheck(Inspection& inspection, Api api) : inspection_(inspection), api_(api) {}

  void members(const Shape& shape, const Shape::Type* type, const Json& object, int depth) {
    bool has_other_keys = false;
    for (Children each(object); !inspection_.fault() && each.next();) {
      const Position at{shape, each.key(), depth, object};
      const Member* member = member_at(at, type);
      if (member == nullptr) {
        if (type != nullptr && !std::exchange(has_other_keys, true)) inspection_.type_of(object);
        member = entry_of(shape.members, "*");
      }
      if (member == nullptr) {
        unknown(at);
        continue;
      }
      if (member->brings_input && each.value().is_given()) note_unmeasured(at.key);
      if (!member->words.empty()) {
        // To Google, only null is no value.
        if (is_gemini(api_) ? !each.value().is_given() : is_off(each.value())) continue;
        need(member->words, "the field", at.key);
      }
      value(*member->shape, each.value(), at);
    }
  }

  OtherInput other_input() && { return std::move(other_); }

 private:
  const Member* member_at(const Position& at, const Shape::Type* type) {
    const Member* member = type != nullptr ? entry_of(type->members, at.key) : nullptr;
    if (member == nullptr && at.key != "$") member = entry_of(at.parent.members, at.key);
    if (member == nullptr && is_gemini(api_) && at.key.find('_') != std::string_view::npos) {
      const std::string name = in_camel_case(at.key);
      member = entry_of(at.parent.members, name);
      // Refuses the key in both of its spellings.
      if (member != nullptr) inspection_.member(at.holder, name);
    }
    return member;
  }

  void note_unmeasured(std::string_view name) {
    if (other_.unmeasured.empty()) other_.unmeasured = cite(name);
  }

  // Below the top, the word names the level too, so that allowing `fallbacks` opens no field of that name in
  // a tool.
  void unknown(const Position& at, std::string_view what = "the field") {
    note_unmeasured(at.key);
    inspection_.need(at.depth == 0 ? std::string(at.key) : fmt::format("{}.{}", at.parent.name, at.key),
                     fmt::format("{} {}", what, cite(at.key)));
  }

  void need(std::string_view words, std::string_view what, std::string_view name) {
    const std::string_view shown = take_word(words, "!");
    if (shown != "client_web_search") note_unmeasured(name);
    inspection_.need(shown, fmt::format("{} {}", what, cite(name)),
                     {name, family_of(name), take_word(words, "!")});
  }

  void value(const Shape& shape, const Json& given, const Position& at) {
    if (!given.is_given() || shape.kind == Shape::Kind::unread) return;
    if (at.depth > kMaxContentDepth) return inspection_.unreadable("the content is nested too deeply");
    if (shape.kind == Shape::Kind::null) return unknown(at);
    if (shape.kind == Shape::Kind::labels) return labels(given);
    if (!given.is_array()) return item(shape, given, at);
    for (Children each(given); !inspection_.fault() && each.next();) {
      const Json item = each.value();
      value(shape, item, {at.parent, at.key, at.depth + (item.is_array() ? 1 : 0), given});
    }
  }

  void item(const Shape& shape, const Json& given, const Position& at) {
    if (shape.kind != Shape::Kind::object)
      return given.is_object() ? unknown(at, "an object in") : scalar(shape.kind, given, at);
    if (given.is_object())
      return shape.name == "tool" ? tool(given, at.depth) : object(shape, given, at.depth);
    const Member* text = entry_of(shape.members, "$");
    text != nullptr ? value(*text->shape, given, at) : unknown(at, "a plain value in");
  }

  // A file's bytes say little of its tokens: a short PDF may have many pages.
  void file(Shape::Kind kind, const Json& given, const Position& at) {
    if (given.text() == "\"\"") return;
    const bool is_url = kind == Shape::Kind::url ? !is_data_url(given) : could_be_url(given);
    if (is_url) inspection_.need("url_sources", "the URL in " + cite(at.key));
    if (!inspection_.guard().max_tokens) return;
    const auto is_image_by = [&](std::string_view key) {
      return at.key == "data" && inspection_.member(at.holder, key).string(6) == "image/";
    };
    other_.file_bytes += given.text().size();
    if (!is_url && (kind == Shape::Kind::image_data ||
                    (is_data_url(given) ? given.string(11) == "data:image/"
                                        : is_image_by(is_gemini(api_) ? "mimeType" : "media_type")))) {
      ++other_.images;
    } else {
      note_unmeasured(at.key);
    }
  }

  void scalar(Shape::Kind kind, const Json& given, const Position& at) {
    using enum Shape::Kind;
    if (kind == url || kind == no_url || kind == image_data) file(kind, given, at);
    if (kind == model) inspection_.check_model(given.string());
    if (kind != tool_name && kind != function_name) return;
    // LiteLLM goes by these names, and runs a tool of its own or the provider's in place of the client's.
    const std::string name = given.string();
    if (name == "litellm_web_search") need("web_search", "the tool", name);
    if (name == "litellm_code_execution") need("code_execution", "the tool", name);
    if (name == "web_search" && kind == tool_name) need("client_web_search", "a client's tool named", name);
  }

  void object(const Shape& shape, const Json& given, int depth) {
    if (shape.types.empty()) return members(shape, nullptr, given, depth + 1);
    // Clients put the type first. members() refuses a later key that could be read as it.
    Children first(given);
    const bool leads = first.next() && first.key() == std::string_view("type") && first.value().is_string();
    const std::string name = leads ? first.value().string() : inspection_.type_of(given);
    const Shape::Type* type = entry_of(shape.types, name.empty() ? "-" : family_of(name));
    if (type == nullptr) inspection_.type_of(given);
    if (type == nullptr && shape.name == "tool_choice") return tool(given, depth);
    if (type == nullptr)
      return unknown({shape, name.empty() ? "untyped" : name.c_str(), depth + 1, given}, "the type");
    if (!type->words.empty()) need(type->words, "the type", name);
    if (inspection_.guard().max_tokens && shape.name == "item" && is_stored(given)) note_unmeasured("id");
    members(shape, type, given, depth + 1);
  }

  // The provider puts an item that it has kept in the place of one that has little but an ID.
  bool is_stored(Json item) {
    const auto has = [&](std::string_view key) { return inspection_.member(item, key).text().size() > 4; };
    const std::string type = inspection_.type_of(item);
    if (!inspection_.member(item, "id").is_given()) return false;
    if (type.empty() || type == "message") return !has("role");
    if (type == "reasoning" || type.ends_with("compaction")) return !has("encrypted_content");
    return type == "item_reference" || (type.ends_with("_call") && !has("call_id"));
  }

  void tool(const Json& given, int depth) {
    const Shape& shape = shape_named("tool");
    const std::string name = inspection_.type_of(given);
    const bool takes_untyped = api_ == Api::messages || api_ == Api::converse || api_ == Api::bedrock_count;
    if (name.empty() && (!takes_untyped || !inspection_.member(given, "name").is_string())) {
      note_unmeasured("tools");
      return inspection_.need("untyped_tools", "a tool with no type");
    }
    const Shape::Type* type = entry_of(shape.types, name.empty() ? "-" : family_of(name));
    if (type == nullptr) {
      need(family_of(name), "the tool", name);
      return value(shape, inspection_.member(given, "tools"), {shape, "tools", depth + 1, given});
    }
    if (type->brings_input) note_unmeasured(name);
    if (name == "web_search" && inspection_.member(given, "external_web_access").text() == "false" &&
        is_off(inspection_.member(given, "indexed_web_access"))) {
      need("cached_web_search", "the tool", name);
    } else if (!type->words.empty()) {
      need(type->words, "the tool", name);
    }
    members(shape, type, given, depth + 1);
  }

  void labels(const Json& given) {
    if (!given.is_object()) return inspection_.need("metadata", "metadata that is no object");
    for (Children each(given); !inspection_.fault() && each.next();) {
      const Json label = each.value();
      if (label.is_object() || label.is_array() || is_gateway_label(each.key(), could_be_url(label)))
        inspection_.need("metadata", "the metadata " + cite(each.key()), {"metadata." + each.key()});
    }
  }

  Inspection& inspection_;
  Api api_;
  OtherInput other_;
};
// NOLINTEND(misc-no-recursion)

// In the order of Api.
constexpr auto kRootShapes =
    std::to_array<std::string_view>({"", "messages", "", "chat", "responses", "search", "converse",
                                     "bedrock_count", "gemini", "gemini_count"});

}  // namespace

OtherInput check_features(Inspection& inspection, Api api, Json request) {
  if (api == Api::search) inspection.need("web_search", "Codex's search");
  FeatureCheck check(inspection, api);
  check.members(shape_named(kRootShapes.at(static_cast<std::size_t>(api))), nullptr, request, 0);
  return std::move(check).other_input();
}

}  // namespace postern::proxy::llm
