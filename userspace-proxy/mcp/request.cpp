#include "userspace-proxy/mcp/request.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/mcp/arguments.hpp"
#include "userspace-proxy/mcp/json_tokens.hpp"
#include "userspace-proxy/mcp/mirrors.hpp"
#include "userspace-proxy/mcp/uri_template.hpp"

namespace postern::proxy::mcp {
namespace {

using Kind = Operation::Kind;

enum class Role : std::uint8_t { housekeeping, list, tool, resource, prompt, completion, listen };

struct Method {
  std::string_view name;
  Role role = Role::housekeeping;
};

// What a client sends, from 2025-03-26 to 2026-07-28. tasks/list is left out, since it shows the tasks of all
// who share the credential.
constexpr auto kMethods = std::to_array<Method>({{"tools/call", Role::tool},
                                                 {"resources/read", Role::resource},
                                                 {"resources/subscribe", Role::resource},
                                                 {"resources/unsubscribe", Role::resource},
                                                 {"prompts/get", Role::prompt},
                                                 {"completion/complete", Role::completion},
                                                 {"subscriptions/listen", Role::listen},
                                                 {"tools/list", Role::list},
                                                 {"resources/list", Role::list},
                                                 {"resources/templates/list", Role::list},
                                                 {"prompts/list", Role::list},
                                                 {"initialize"},
                                                 {"server/discover"},
                                                 {"ping"},
                                                 {"logging/setLevel"},
                                                 {"tasks/get"},
                                                 {"tasks/result"},
                                                 {"tasks/update"},
                                                 {"tasks/cancel"},
                                                 {"notifications/initialized"},
                                                 {"notifications/cancelled"},
                                                 {"notifications/progress"},
                                                 {"notifications/roots/list_changed"},
                                                 {"notifications/tasks/status"}});

class RequestReader {
 public:
  RequestReader(const Fields& fields, Reading& reading) : fields_(fields), reading_(reading) {}

  void read_body(std::string_view body) {
    reading_.flaw = find_json_flaw(body);
    if (reading_.flaw) return;
    const Json root = Json::root_of(body);
    if (!root.is_array()) return read_message(root);
    if (root.is_hollow()) return refuse("the batch is empty");
    std::size_t count = 0;
    for (Children message(root); !reading_.flaw && message.next();) {
      if (++count > kMaxMessages) return refuse(fmt::format("the limit is {} messages", kMaxMessages));
      read_message(message.value());
    }
  }

  void compare_headers(const Mirrored& message) {
    if (reading_.flaw) return;
    reading_.flaw = find_mismatch(fields_, message);
    reading_.flaw_is_in_headers = reading_.flaw.has_value();
  }

 private:
  void refuse(std::string flaw) {
    if (!reading_.flaw) reading_.flaw = std::move(flaw);
  }

  // Refuses a key that some parser would take for one of these.
  template <typename... Keys>
  std::array<Json, sizeof...(Keys)> members(Json object, Keys... wanted) {
    const std::array<std::string_view, sizeof...(Keys)> keys{wanted...};
    std::array<Json, sizeof...(Keys)> values;
    if (object.is_given() && !object.is_object()) refuse("MCP has an object where the body has none");
    for (Children member(object); !reading_.flaw && member.next();) {
      if (const auto* key = std::ranges::find(keys, member.key()); key != keys.end()) {
        values.at(static_cast<std::size_t>(key - keys.begin())) = member.value();
      } else if (member.key() != "_meta") {
        const std::string loose = loosely(member.key());
        for (const std::string_view known : keys) {
          if (equal_ignoring_case(loose, known)) refuse(fmt::format("'{}' is spelled in another way", known));
        }
      }
    }
    return values;
  }

  // One that is missing is empty. A rule that allows every name then leaves the error to the server.
  std::string text_of(Json value, std::string_view key) {
    if (value.is_absent()) return {};
    if (value.is_string() && value.text().size() <= kMaxNameBytes) return value.string(kMaxNameBytes);
    refuse(fmt::format("'{}' must be a string of at most {} bytes", key, kMaxNameBytes));
    return {};
  }

  void add(Operation operation) {
    if (reading_.operations.size() == kMaxOperations)
      refuse(fmt::format("the limit is {} tools, resources and prompts", kMaxOperations));
    if (!reading_.flaw) reading_.operations.push_back(std::move(operation));
  }

  void read_message(Json message) {
    const auto [version, id, method, params, result, error] =
        members(message, "jsonrpc", "id", "method", "params", "result", "error");
    if (scalar_text(version, 3) != "2.0") return refuse("the body is not JSON-RPC 2.0");
    if (!method.is_given()) {
      if (result.is_absent() && error.is_absent()) refuse("a message is neither a request nor a response");
      return compare_headers({});
    }
    if (result.is_given() || error.is_given()) return refuse("a message is both a request and a response");
    const std::string name = text_of(method, "method");
    Mirrored mirrored{.method = name, .params = params};
    if (const auto* known = std::ranges::find(kMethods, name, &Method::name); known != kMethods.end()) {
      read_params(known->role, params, mirrored);
    } else {
      add({Kind::mcp_method, name});
    }
    compare_headers(mirrored);
  }

  void read_params(Role role, Json params, Mirrored& mirrored) {
    switch (role) {
      case Role::housekeeping:
        return;
      case Role::list:
        reading_.reply_may_list = true;
        return;
      case Role::tool:
        return read_call(params, mirrored);
      case Role::resource:
        mirrored.name = members(params, "uri").front();
        return add({Kind::resource, text_of(mirrored.name, "uri")});
      case Role::prompt:
        mirrored.name = members(params, "name").front();
        return add({Kind::prompt, text_of(mirrored.name, "name")});
      case Role::completion:
        return read_completion(params);
      case Role::listen:
        return read_subscriptions(params);
    }
  }

  void read_call(Json params, Mirrored& mirrored) {
    const auto [name, arguments] = members(params, "name", "arguments");
    mirrored.name = name;
    mirrored.arguments = arguments;
    Operation call{Kind::tool, text_of(name, "name"), read_arguments(arguments, room_for_arguments_)};
    if (!call.arguments) refuse("the names of two arguments differ only in letter case");
    add(std::move(call));
  }

  // Some servers tell the kind of a reference by its members, and not by its type.
  void read_completion(Json params) {
    const auto [reference, argument, context] = members(params, "ref", "argument", "context");
    const auto [type, name, uri] = members(reference, "type", "name", "uri");
    const std::string kind = text_of(type, "type");
    if (kind != "ref/prompt" && kind != "ref/resource") add({Kind::mcp_method, "completion/complete"});
    if (kind == "ref/prompt" || name.is_given()) add({Kind::prompt, text_of(name, "name")});
    if (kind != "ref/resource" && !uri.is_given()) return;

    // The values must not lead out of what the template allows, as "../" would.
    const std::string written = text_of(uri, "uri");
    const std::string bare = fill_template(written);
    std::string filled = fill_template(written, read_values(argument, context));
    if (filled.size() > kMaxNameBytes) refuse(fmt::format("a URI may take {} bytes", kMaxNameBytes));
    add({Kind::resource, bare});
    if (filled != bare) add({Kind::resource, std::move(filled)});
  }

  TemplateValues read_values(Json argument, Json context) {
    TemplateValues values;
    for (Children member(members(context, "arguments").front()); !reading_.flaw && member.next();) {
      if (values.size() == kMaxOperations) refuse(fmt::format("the limit is {} variables", kMaxOperations));
      values[member.key()] = text_of(member.value(), "arguments");
    }
    const auto [name, value] = members(argument, "name", "value");
    if (std::string text = text_of(value, "value"); !text.empty())
      values[text_of(name, "name")] = std::move(text);
    return values;
  }

  void read_subscriptions(Json params) {
    const Json uris = members(members(params, "notifications").front(), "resourceSubscriptions").front();
    if (uris.is_given() && !uris.is_array()) refuse("'resourceSubscriptions' must be a list");
    for (Children uri(uris); !reading_.flaw && uri.next();)
      add({Kind::resource, text_of(uri.value(), "uri")});
  }

  const Fields& fields_;
  Reading& reading_;
  std::size_t room_for_arguments_ = kMaxArgumentsBytes;
};

}  // namespace

Reading read_request(const Head& request, std::string_view body) {
  // A resumed stream replays whatever the client has missed.
  Reading reading{.reply_may_list =
                      request.method == "GET" || !value_of(request.fields, "last-event-id").empty()};
  RequestReader reader(request.fields, reading);
  if (request.method == "POST") {
    reader.read_body(body);
  } else if (body.empty()) {
    reader.compare_headers({});
  } else {
    reading.flaw = "only a POST may have a body";
  }
  return reading;
}

}  // namespace postern::proxy::mcp
