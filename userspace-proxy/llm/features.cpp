#include "userspace-proxy/llm/features.hpp"

#include <algorithm>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/llm/json_syntax.hpp"

namespace postern::proxy::llm {
namespace {

// Each level reads the bytes below it again. The APIs' own shapes need about ten.
constexpr int kMostContentDepth = 24;

bool is_exactly(std::string_view text, Names names) {
  return std::ranges::find(names, text) != names.end();
}

// From the official SDKs' request types, and what Claude Code and Codex add.
bool is_inert_field(Api api, std::string_view key) {
  if (is_exactly(key,
                 {"model", "stream", "temperature", "top_p", "service_tier", "context_management", "user"}))
    return true;
  if (api == Api::messages) {
    return is_exactly(
        key, {"anthropic_beta", "anthropic_version", "betas", "billing_policy", "cache_control", "compaction",
              "diagnostics", "fallback_credit_token", "inference_geo", "output_config", "output_format",
              "resumption", "safeguards", "speed", "stop_sequences", "thinking", "thread"});
  }
  if (is_exactly(key,
                 {"moderation", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_options",
                  "prompt_cache_retention", "reasoning", "safety_identifier", "store", "stream_options"})) {
    return true;
  }
  if (api == Api::chat) {
    return is_exactly(key, {"audio", "function_call", "functions", "logit_bias", "logprobs", "modalities",
                            "reasoning_effort", "response_format", "stop", "thinking", "verbosity"});
  }
  return is_exactly(
      key, {"access_programs", "background", "client_metadata", "conversation", "include", "instructions",
            "personality", "previous_response_id", "request_country", "text", "truncation"});
}

// The client runs these, or the provider does so with nothing but the request.
bool is_harmless_tool(std::string_view family) {
  return is_exactly(
      family, {"function", "custom", "namespace", "bash", "text_editor", "memory", "wait", "computer",
               "computer_use_preview", "computer_toolset", "browser_toolset", "local_shell", "apply_patch",
               "tool_search", "tool_search_tool_bm25", "tool_search_tool_regex"});
}

// Without its version, as in web_search_20250305 and web_search_2025_08_26.
std::string_view family_of(std::string_view type) {
  const std::size_t date = type.rfind("_20", type.size() - std::min<std::size_t>(type.size(), 9));
  const bool dated = date != std::string_view::npos && type.size() - date >= 9 &&
                     type.find_first_not_of("0123456789_", date) == std::string_view::npos;
  return dated ? type.substr(0, date) : type;
}

std::string_view feature_of(std::string_view name) {
  if (is_exactly(name, {"web_search_preview", "web_search_options"})) return "web_search";
  if (is_exactly(name, {"mcp_servers", "mcp_toolset"})) return "mcp";
  if (is_exactly(name, {"code_interpreter", "container", "shell"})) return "code_execution";
  return name;
}

bool is_data_url(Json value) {
  return value.string(5) == "data:";
}

// Gateways fetch a URL that stands in the place of base64 or a file's ID. Neither of those has a colon.
bool could_be_url(Json value) {
  return value.is_string() && !is_data_url(value) &&
         (value.text().find(':') != std::string_view::npos ||
          contains_ignoring_case(value.text(), "\\u003a"));
}

// NOLINTBEGIN(misc-no-recursion): kMostContentDepth bounds it.
class FeatureCheck {
 public:
  FeatureCheck(Inspection& inspection, Api api) : inspection_(inspection), api_(api) {}

  void field(const std::string& key, Json value) {
    if (key == "tools") return tools(value, 0);
    if (key == "tool_choice") return tool_choice(value);
    if (key == "metadata") return metadata(value);
    if (is_conversation(key)) return content(value, 0);
    if (is_inert_field(api_, key)) return;
    // A number is a knob for sampling. It can name no URL, model or tool.
    const bool is_off =
        !value.is_given() || value.text() == "false" || (value.is_array() && value.is_hollow());
    if (is_off || (value.is_number() && !contains_ignoring_case(key, "search"))) return;

    inspection_.need(feature_of(key), "the field " + cite(key), key);
    if (key == "fallbacks") fallbacks(value);
    if (key == "prompt") {
      for (Children each(inspection_.member(value, "variables")); each.next();) content(each.value(), 0);
    }
  }

 private:
  bool is_conversation(std::string_view key) const {
    if (api_ == Api::responses) return key == "input";
    return key == "messages" || key == (api_ == Api::chat ? "prediction" : "system");
  }

  bool may_descend(int depth) {
    if (depth > kMostContentDepth) inspection_.unreadable("the content is nested too deeply");
    return !inspection_.fault();
  }

  void tools(Json list, int depth) {
    if (list.is_given() && !list.is_array()) inspection_.unreadable("tools is not a list");
    for (Children each(list); may_descend(depth) && each.next();) tool(each.value(), depth + 1);
  }

  void tool(Json definition, int depth) {
    const std::string type = inspection_.type_of(definition);
    if (type.empty()) {
      if (api_ != Api::messages || !inspection_.member(definition, "name").is_string())
        inspection_.need("untyped_tools", "a tool with no type");
      return;
    }
    const std::string_view family = family_of(type);
    tools(inspection_.member(definition, "tools"), depth);
    if (family == "advisor") inspection_.check_model(inspection_.member(definition, "model").string());
    if (is_harmless_tool(family) || lists(inspection_.guard(), type)) return;
    if (type == "shell") {
      const Json environment = inspection_.member(definition, "environment");
      if (!environment.is_given() || inspection_.type_of(environment) == "local") return;
    }
    if (type == "web_search" && inspection_.member(definition, "external_web_access").text() == "false")
      return inspection_.need("cached_web_search", "the tool " + cite(type));
    inspection_.need(feature_of(family), "the tool " + cite(type), family);
  }

  void tool_choice(Json choice) {
    const std::string type = inspection_.type_of(choice);
    if (!is_exactly(type, {"", "auto", "any", "none", "tool", "allowed_tools"})) tool(choice, 0);
  }

  void fallbacks(Json list) {
    if (!list.is_array()) inspection_.check_model("");
    for (Children each(list); each.next();) {
      const Json entry = each.value();
      inspection_.check_model((entry.is_object() ? inspection_.member(entry, "model") : entry).string());
      // LiteLLM lets an entry replace any field, the messages too.
      for (Children change(entry); change.next();) {
        if (!is_exactly(change.key(), {"model", "max_tokens", "thinking", "output_config", "speed"}))
          inspection_.unreadable("a fallback sets " + cite(change.key()));
      }
    }
  }

  // Providers take only flat labels here. LiteLLM also takes its loggers' addresses.
  void metadata(Json labels) {
    if (labels.is_given() && !labels.is_object()) inspection_.need("metadata", "metadata that is no object");
    for (Children each(labels); each.next();) {
      const std::string key = loosely(each.key());
      if (each.value().is_object() || each.value().is_array() || key.find("callback") != std::string::npos ||
          (could_be_url(each.value()) &&
           (key.ends_with("host") || key.ends_with("baseurl") || key.ends_with("apibase") ||
            key.ends_with("apiurl") || key.ends_with("endpoint")))) {
        inspection_.need("metadata", "the metadata " + cite(each.key()));
      }
    }
  }

  void fetches(std::string_view key) { inspection_.need("url_sources", "the URL in " + cite(key)); }

  void url(std::string_view key, Json value) {
    if (value.is_object()) value = inspection_.member(value, "url");
    if (value.is_given() && value.text() != "\"\"" && !is_data_url(value)) fetches(key);
  }

  void source(Json value) {
    url("source", value);
    if (!is_exactly(inspection_.type_of(value), {"base64", "text", "content", "file", "url"}))
      fetches("source");
  }

  // It goes by keys, not by the types of blocks, so that a new kind of block is no way round it.
  void content(Json value, int depth) {
    const std::string type = inspection_.type_of(value);
    for (Children each(value); may_descend(depth) && each.next();) {
      if (value.is_array() || block_member(type, each.key(), each.value(), depth))
        content(each.value(), depth + 1);
    }
  }

  // True if what lies below is content too.
  bool block_member(std::string_view type, const std::string& name, Json value, int depth) {
    const std::string key = loosely(name);
    // These tell of what has been done, and their URLs are only text.
    if (holds_users_keys(name) ||
        is_exactly(key, {"citations", "annotations", "action", "tabs", "statechanges", "outputs"}) ||
        (key == "url" && is_exactly(type, {"web_search_result", "web_fetch_result"})) ||
        (key == "tools" && is_exactly(type, {"mcp_list_tools", "mcp_tool_listing"}))) {
      return false;
    }
    if (key == "tools" || key == "definition") {
      key == "tools" ? tools(value, depth) : tool(value, depth);
      return false;
    }
    if (key.ends_with("url") || key.ends_with("uri") || key.ends_with("urls")) url(name, value);
    if (key == "source" && value.is_object()) source(value);
    if ((is_exactly(key, {"fileid", "filedata", "image", "video", "audio"}) ||
         (key == "data" && type != "text") || (key == "source" && is_exactly(type, {"image", "document"}))) &&
        could_be_url(value)) {
      fetches(name);
    }
    return value.is_object() || value.is_array();
  }

  Inspection& inspection_;
  Api api_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void check_features(Inspection& inspection, Api api, Json request) {
  FeatureCheck check(inspection, api);
  for (Children each(request); !inspection.fault() && each.next();) check.field(each.key(), each.value());
}

}  // namespace postern::proxy::llm
