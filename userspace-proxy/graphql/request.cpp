#include "userspace-proxy/graphql/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "common/policy/requests/logins.hpp"
#include "common/policy/requests/query.hpp"
#include "common/sha256.hpp"
#include "userspace-proxy/graphql/document.hpp"
#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/json/view.hpp"

namespace postern::proxy::graphql {
namespace {

using Flaw = std::optional<std::string>;

// Servers take a persisted query by many keys, and some by one of their owner's choice. So every key must be
// known, and spelt exactly.
enum class Key : std::uint8_t { unknown, query, id, extensions, unread };

Key key_of(std::string_view name) {
  if (name == "query") return Key::query;
  if (name == "variables" || name == "operationName" || name == "onError") return Key::unread;
  if (name == "extensions") return Key::extensions;
  for (const std::string_view id : {"documentId", "doc_id", "id", "operationId", "queryId"}) {
    if (name == id) return Key::id;
  }
  return Key::unknown;
}

std::string unknown_key(std::string_view place, std::string_view name) {
  return fmt::format("{} has '{}', which could name what to run", place, name.substr(0, 64));
}

// One call, from a JSON object or a URL.
class Call {
 public:
  Flaw read_object(Json object) {
    if (!object.is_object()) return "a call must be a JSON object";
    for (Children member(object); member.next();) {
      const Key key = key_of(member.key());
      const Json value = member.value();
      if (key == Key::unknown) return unknown_key("the call", member.key());
      if (key == Key::unread || !value.is_given()) continue;
      if (key == Key::query) {
        if (!value.is_string()) return "'query' must be a string";
        text_ = value.string(kMaxBodyBytes);
      } else if (Flaw flaw = key == Key::id ? add_id(value) : read_extensions(value)) {
        return flaw;
      }
    }
    return std::nullopt;
  }

  Flaw read_parameter(Key key, std::string value) {
    if (key == Key::query)
      text_ = std::move(value);
    else if (key == Key::id)
      ids_.push_back(std::move(value));
    else if (key == Key::extensions && !value.empty()) {
      if (const Flaw flaw = find_json_flaw(value)) return "in 'extensions', " + *flaw;
      if (const Json extensions = Json::root_of(value); extensions.is_given())
        return read_extensions(extensions);
    }
    return std::nullopt;
  }

  bool is_hash_only() const { return has_hash_ && text_.empty(); }

  // Given both a text and an ID, some servers run the one and some the other. So both count, unless the ID is
  // the text's SHA-256.
  Flaw add_to(std::vector<Operation>& operations) const {
    if (text_.empty() && ids_.empty()) return "the call has no query";
    std::string hash;
    if (!text_.empty()) {
      if (Flaw flaw = read_document(text_, operations)) return flaw;
      if (!ids_.empty()) hash = sha256_hex(text_);
    }
    for (const std::string& id : ids_) {
      if (id.empty()) return "a persisted query's ID is empty";
      if (!hash.empty() && (id == hash || id == "sha256:" + hash)) continue;
      if (Flaw flaw = add_operation(operations, Operation::Kind::persisted_query, id)) return flaw;
    }
    return std::nullopt;
  }

 private:
  Flaw add_id(Json id) {
    // Parsers round a longer number.
    const bool is_whole =
        id.text().size() <= 15 && id.text().find_first_not_of("0123456789") == std::string::npos;
    if (!id.is_string() && !is_whole) return "a persisted query's ID must be a string or a whole number";
    ids_.push_back(is_whole ? std::string(id.text()) : id.string());
    return std::nullopt;
  }

  Flaw read_extensions(Json extensions) {
    if (!extensions.is_object()) return "'extensions' must be an object";
    for (Children member(extensions); member.next();) {
      const bool is_id = key_of(member.key()) == Key::id;
      if (member.key() == "clientLibrary") continue;  // Apollo's clients name themselves there
      if (!is_id && member.key() != "persistedQuery") return unknown_key("'extensions'", member.key());
      if (!member.value().is_given()) continue;
      if (Flaw flaw = is_id ? add_id(member.value()) : read_persisted_query(member.value())) return flaw;
    }
    return std::nullopt;
  }

  Flaw read_persisted_query(Json persisted) {
    for (Children member(persisted); persisted.is_object() && member.next();) {
      if (member.key() == "sha256Hash") {
        has_hash_ = true;
        if (Flaw flaw = add_id(member.value())) return flaw;
      } else if (member.key() != "version" && member.key() != "miss") {  // urql marks its second try
        return unknown_key("'persistedQuery'", member.key());
      }
    }
    if (!has_hash_) return "'persistedQuery' must be an object with 'sha256Hash'";
    return std::nullopt;
  }

  std::string text_;
  std::vector<std::string> ids_;
  bool has_hash_ = false;
};

bool has_escape(std::string_view text) {
  for (std::size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    std::string_view rest = text.substr(at);
    if (take_query_byte(rest) != kBrokenQueryEscape) return true;
  }
  return false;
}

std::optional<std::string> decode_form_value(std::string_view text) {
  std::string decoded;
  decoded.reserve(text.size());
  while (!text.empty()) {
    const bool is_space = text.front() == '+';
    const int byte = take_query_byte(text);
    if (byte == kBrokenQueryEscape) return std::nullopt;
    decoded += is_space ? ' ' : static_cast<char>(byte);
  }
  return decoded;
}

bool is_named_by(const EgressRule& rule, std::string_view name) {
  return injects_parameter(rule, name) || std::ranges::any_of(rule.keep.query, [&](const std::string& kept) {
           return equal_ignoring_case(name, kept);
         });
}

// `call` is null for a POST. Rails and others merge its URL's parameters into its body's.
Flaw read_url(std::string_view query, const EgressRule& rule, Call* call) {
  if (query.find_first_of(";#") != std::string_view::npos)
    return "the URL has a ';' or '#' that is not escaped, at which some servers split it";
  std::vector<std::string_view> seen;
  for (query.remove_prefix(query.empty() ? 0 : 1); !query.empty();) {
    const auto [name, sent] = take_query_parameter(query, "&");
    if (name.empty() && sent.empty()) continue;
    const Key key = key_of(name);
    if (key == Key::unknown) {
      if (is_named_by(rule, name)) continue;
      return unknown_key("the URL", name) + "; if it does not, list it under keep.query";
    }
    if (std::ranges::find(seen, name) != seen.end()) return fmt::format("the URL has '{}' twice", name);
    seen.push_back(name);
    if (key == Key::unread) continue;
    if (call == nullptr) return fmt::format("a POST must have '{}' in its body, not in its URL", name);
    std::optional<std::string> value = decode_form_value(sent);
    if (!value || has_escape(*value))
      return fmt::format("'{}' has a broken or double escape; use POST", name);
    if (Flaw flaw = call->read_parameter(key, std::move(*value))) return flaw;
  }
  return std::nullopt;
}

Flaw read_json_call(Json object, std::size_t place, std::vector<Operation>& operations, ReplyShape& shape) {
  Call call;
  if (Flaw flaw = call.read_object(object)) return flaw;
  shape.hash_only[place] = call.is_hash_only();
  return call.add_to(operations);
}

Flaw read_batch(Json batch, std::vector<Operation>& operations, ReplyShape& shape) {
  std::size_t size = 0;
  for (Children call(batch); size <= kMaxBatchSize && call.next();) ++size;
  if (size == 0 || size > kMaxBatchSize) return fmt::format("a batch must have 1 to {} calls", kMaxBatchSize);
  shape.batch_size = size;
  std::size_t place = 0;
  for (Children call(batch); call.next(); ++place) {
    if (const Flaw flaw = read_json_call(call.value(), place, operations, shape))
      return fmt::format("in call {} of the batch, {}", place + 1, *flaw);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> read_request(const Head& request, std::string_view body, const EgressRule& rule,
                                        std::vector<Operation>& operations, ReplyShape& shape) {
  if (request.method == "GET") {
    if (!body.empty()) return "a GET must have no body";
    Call call;
    if (Flaw flaw = read_url(request.query, rule, &call)) return flaw;
    shape.hash_only[0] = call.is_hash_only();
    return call.add_to(operations);
  }
  if (request.method != "POST") return "the method must be GET or POST";
  if (Flaw flaw = read_url(request.query, rule, nullptr)) return flaw;
  if (Flaw flaw = find_json_flaw(body)) return flaw;
  const Json root = Json::root_of(body);
  return root.is_array() ? read_batch(root, operations, shape) : read_json_call(root, 0, operations, shape);
}

}  // namespace postern::proxy::graphql
