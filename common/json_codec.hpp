// Turns a type into JSON and back, strictly, from one list of its fields.
//
// A struct takes part through `void json_fields(T&, auto& visit)`, which calls `visit(name, member)` for
// each; an enum through `json_names(T)`, which lists its names in order; a type with `text()` and
// `parse()` as a string. An unknown field is an error, so that no reader drops a restriction. A third
// argument to `visit` says when a field may be missing.
#pragma once

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/address.hpp"
#include "common/error.hpp"
#include "common/policy/policy_json.hpp"
#include "common/secret.hpp"

namespace postern {

template <typename T>
concept JsonOptional = std::is_same_v<T, std::optional<typename T::value_type>>;

enum class Presence : std::uint8_t {
  optional,  // written unless it is null; if it is missing, it keeps its default
  required,  // always written, and an error if it is missing
  // Newer than its format's first release, and written only if it is not empty, zero or false. So what does
  // not use it keeps its digest, and an older program still reads it.
  added,
};

template <typename T>
boost::json::value to_json(const T& value);
template <typename T>
void from_json(const boost::json::value& json, std::string_view name, T& value);

template <typename T>
boost::json::object fields_to_json(const T& value) {
  boost::json::object object;
  auto write = [&]<typename Field>(std::string_view name, const Field& field,
                                   Presence presence = Presence::optional) {
    boost::json::value json = to_json(field);
    if (presence == Presence::optional && json.is_null()) return;
    if (presence == Presence::added && json == to_json(Field{})) return;
    object[name] = std::move(json);
  };
  // One list serves both directions, and `write` only reads.
  json_fields(const_cast<T&>(value), write);
  return object;
}

template <typename T>
void fields_from_json(const boost::json::value& json, std::string_view name, T& value) {
  if (!json.is_object()) throw Error("\"{}\" must be an object", printable(name));
  const boost::json::object& object = json.get_object();
  for (const auto& member : object) {
    bool known = false;
    auto find = [&](std::string_view field_name, const auto&, Presence = Presence::optional) {
      known = known || field_name == std::string_view(member.key());
    };
    json_fields(value, find);
    if (!known) throw Error("unknown field \"{}\"", printable(member.key()));
  }
  auto read = [&](std::string_view field_name, auto& field, Presence presence = Presence::optional) {
    if (const boost::json::value* found = object.if_contains(field_name)) {
      from_json(*found, field_name, field);
    } else if (presence == Presence::required) {
      throw Error("\"{}\" lacks the field \"{}\"", printable(name), field_name);
    }
  };
  json_fields(value, read);
}

template <typename T>
boost::json::value to_json(const T& value) {
  if constexpr (std::is_same_v<T, std::string> || std::is_integral_v<T>) {
    return boost::json::value(value);
  } else if constexpr (std::is_same_v<T, Secret>) {
    return boost::json::value(value.reveal());
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    return boost::json::value(value.native());
  } else if constexpr (std::is_same_v<T, Policy>) {
    return policy_to_json(value);
  } else if constexpr (std::is_enum_v<T>) {
    return boost::json::value(json_names(value).at(static_cast<std::size_t>(value)));
  } else if constexpr (requires { value.text(); }) {
    return boost::json::value(value.text());
  } else if constexpr (requires { typename T::period; }) {
    return boost::json::value(value.count());
  } else if constexpr (JsonOptional<T>) {
    return value ? to_json(*value) : boost::json::value();
  } else if constexpr (requires { typename T::mapped_type; }) {
    boost::json::object object;
    for (const auto& [key, item] : value) object[key] = to_json(item);
    return object;
  } else if constexpr (requires { value.begin(); }) {
    boost::json::array array;
    for (const auto& item : value) array.push_back(to_json(item));
    return array;
  } else {
    return fields_to_json(value);
  }
}

// Errors name the field and never quote its value, which may be a secret.
template <typename T>
void from_json(const boost::json::value& json, std::string_view name, T& value) {
  const auto must_be = [&](bool valid, std::string_view kind) {
    if (!valid) throw Error("\"{}\" must be {}", printable(name), kind);
  };
  if constexpr (std::is_same_v<T, bool>) {
    must_be(json.is_bool(), "true or false");
    value = json.get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    boost::system::error_code error;
    value = json.to_number<T>(error);
    must_be(!error, "a whole number in range");
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Secret> ||
                       std::is_same_v<T, std::filesystem::path>) {
    must_be(json.is_string(), "text");
    value = T(std::string_view(json.get_string()));
  } else if constexpr (std::is_same_v<T, Policy>) {
    value = policy_from_json(json);
  } else if constexpr (std::is_enum_v<T>) {
    must_be(json.is_string(), "text");
    const auto names = json_names(value);
    const auto found = std::ranges::find(names, std::string_view(json.get_string()));
    must_be(found != names.end(), "one of the documented names");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (requires { value.text(); }) {
    must_be(json.is_string(), "text");
    std::optional<T> parsed;
    if constexpr (std::is_same_v<T, Endpoint>) {
      parsed = Endpoint::parse(json.get_string(), 0);
      if (parsed && parsed->port == 0) parsed.reset();
    } else {
      parsed = T::parse(json.get_string());
    }
    must_be(parsed.has_value(),
            std::is_same_v<T, Endpoint> ? "an address with a port" : "an address or range");
    value = *parsed;
  } else if constexpr (requires { typename T::period; }) {
    typename T::rep count{};
    from_json(json, name, count);
    value = T(count);
  } else if constexpr (JsonOptional<T>) {
    if (!json.is_null()) from_json(json, name, value.emplace());
  } else if constexpr (requires { typename T::mapped_type; }) {
    must_be(json.is_object(), "an object");
    for (const auto& member : json.get_object()) from_json(member.value(), member.key(), value[member.key()]);
  } else if constexpr (requires { typename T::key_type; }) {
    std::vector<typename T::key_type> items;
    from_json(json, name, items);
    value = T(items.begin(), items.end());
  } else if constexpr (requires { value.begin(); }) {
    must_be(json.is_array(), "a list");
    value.clear();
    for (const boost::json::value& item : json.get_array()) from_json(item, name, value.emplace_back());
  } else {
    fields_from_json(json, name, value);
  }
}

// Paths, arguments and secrets need not be UTF-8.
inline boost::json::value parse_json(std::string_view text) {
  boost::system::error_code error;
  boost::json::parse_options options;
  options.allow_invalid_utf8 = true;
  boost::json::value json = boost::json::parse(text, error, {}, options);
  if (error) throw Error("not JSON: {}", error.message());
  return json;
}

template <typename T>
T decode_json(std::string_view text) {
  T value{};
  from_json(parse_json(text), "the document", value);
  return value;
}

template <typename T>
std::string encode_json(const T& value) {
  return boost::json::serialize(to_json(value));
}

}  // namespace postern
