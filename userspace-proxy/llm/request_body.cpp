#include "userspace-proxy/llm/request_body.hpp"

#include <deque>

#include "common/base64.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/llm/features.hpp"

namespace postern::proxy::llm {
namespace {

// What the preambles of a batch may add to its body, between them.
constexpr std::size_t kMaxGrowth = std::size_t{8} << 20U;

// Copies a body, with changes that come in the order of their places.
class Splicer {
 public:
  explicit Splicer(std::string_view body) : body_(body), size_(body.size()) {}

  void replace(std::string_view old, Names parts) {
    Change& change =
        changes_.emplace_back(Change{old, size_ - static_cast<std::size_t>(body_.end() - old.begin())});
    for (const std::string_view part : parts) change.text += part;
    size_ = size_ - old.size() + change.text.size();
  }
  void insert(Json value, std::size_t offset, Names parts) { replace(value.text().substr(offset, 0), parts); }
  // As the last member or item.
  void append(Json parent, std::string_view child) {
    insert(parent, parent.text().size() - 1, {parent.is_hollow() ? "" : ",", child});
  }
  // Makes a list of `item` and one more.
  void follow(Json item, std::string_view next) {
    insert(item, 0, {"["});
    insert(item, item.text().size(), {",", next, "]"});
  }
  void set(Json object, std::string_view key, Json old, const std::string& value) {
    if (!old.is_absent()) return replace(old.text(), {value});
    append(object, '"' + std::string(key) + "\":" + value);
  }

  Splice last() const {
    const Change& change = changes_.back();
    return {change.offset, change.text.size(), std::string(change.old)};
  }
  std::size_t growth() const { return size_ - std::min(size_, body_.size()); }
  // Empty if nothing changes.
  std::string finish() const {
    std::string result;
    if (changes_.empty()) return result;
    result.reserve(size_);
    std::string_view::const_iterator copied = body_.begin();
    for (const Change& change : changes_) {
      result.append(std::string_view(copied, change.old.begin())).append(change.text);
      copied = change.old.end();
    }
    result.append(std::string_view(copied, body_.end()));
    return result;
  }

 private:
  struct Change {
    std::string_view old;
    std::size_t offset;  // in the result
    std::string text;
  };

  std::string_view body_;
  std::size_t size_;
  std::deque<Change> changes_;
};

class BodyReader {
 public:
  BodyReader(const ModelGuard& guard, const ModelRoute& route, std::string_view body)
      : route_(route),
        inspection_(guard, route.api),
        splicer_(body),
        preamble_(json_escaped(guard.preamble)) {}

  GuardedBody read(Json root) {
    route_.api == Api::message_batch ? batch(root) : call(route_.api, root);
    if (inspection_.fault()) return {inspection_.fault(), model_};
    // With a feature such as url_sources, a server of the sandbox's could fail the first attempt and not the
    // second.
    return {std::nullopt,
            model_,
            splicer_.finish(),
            usage_option_.has_value(),
            inspection_.needs_allow() ? std::nullopt : usage_option_,
            std::move(bound_)};
  }

 private:
  void batch(Json root) {
    const Json requests = inspection_.member(root, "requests");
    if (!requests.is_array()) inspection_.unreadable("a batch needs a list of requests");
    only_fields(root, {"requests"});
    for (Children each(requests); !inspection_.fault() && each.next();) {
      only_fields(each.value(), {"custom_id", "params"});
      call(Api::messages, inspection_.member(each.value(), "params"));
      if (splicer_.growth() > kMaxGrowth)
        inspection_.refuse(Reason::model_request_too_large, "the preambles add over 8 MiB: split the batch");
    }
  }

  void only_fields(Json object, Names known) {
    for (Children each(object); each.next();) {
      if (!is_one_of(each.key(), known)) inspection_.unreadable("a batch has the field " + cite(each.key()));
    }
  }

  void call(Api api, Json request) {
    if (!request.is_object()) return inspection_.unreadable("a request must be a JSON object");
    const Json model = inspection_.member(request, "model");
    if (model.is_given() && !model.is_string()) inspection_.unreadable("the model is not a string");
    model_ = model.string();
    if (is_gemini(api) && model_.starts_with("models/")) model_.erase(0, model_.find('/') + 1);
    if (!model_.empty() || route_.deployment.empty()) inspection_.check_model(model_);
    if (!route_.deployment.empty()) inspection_.check_model(model_ = route_.deployment);
    if (route_.by_invoke && !inspection_.member(request, "anthropic_version").is_string())
      inspection_.unreadable("the body has no anthropic_version");
    const OtherInput other = check_features(inspection_, api, request);
    if (inspection_.guard().max_tokens &&
        (route_.generates || route_.api == Api::message_batch || api == Api::search))
      add_to_bound(bound_, inspection_, route_, request, other);
    if (inspection_.fault()) return;
    if (api == Api::bedrock_count) return check_counted(request);
    if (api == Api::chat) return change_chat(request);
    if (preamble_.empty() || api == Api::search || api == Api::gemini_count) return;
    if (api == Api::converse) return add_text_part(request, "system");
    if (api == Api::gemini) return add_instruction(request);
    if (api == Api::messages) return add_system_block(request);
    // Unlike an item of the input, instructions are neither truncated away nor kept for previous_response_id.
    if (!route_.by_codex || !add_developer_message(request)) lead_text(request, "instructions");
  }

  // Last, and in a block of its own: Anthropic finds Claude Code's first blocks by their places, and every
  // prefix that ends at a system block's cache_control stays as it was.
  void add_system_block(Json request) {
    const Json system = inspection_.member(request, "system");
    const std::string block = R"({"type":"text","text":")" + preamble_ + "\"}";
    if (system.is_array()) return splicer_.append(system, block);
    if (system.is_given() && !system.is_string())
      return inspection_.unreadable("system is neither a string nor a list");
    // The API refuses a blank block.
    constexpr std::size_t kMaxBlankLength = 256;
    if (system.text().size() < kMaxBlankLength &&
        system.string().find_first_not_of(kJsonBlanks) == std::string::npos)
      return splicer_.set(request, "system", system, '[' + block + ']');
    splicer_.insert(system, 0, {R"([{"type":"text","text":)"});
    splicer_.insert(system, system.text().size(), {"},", block, "]"});
  }

  // Bedrock counts the tokens of an InvokeModel body that comes in base64.
  void check_counted(Json request) {
    const Json input = inspection_.member(request, "input");
    const Json call = inspection_.member(input, "invokeModel");
    const Json encoded = inspection_.member(call, "body");
    if (input.is_array() || call.is_array()) return inspection_.unreadable("the input is a list");
    if (!encoded.is_given()) return;
    const std::optional<std::string> body = from_base64(encoded.string(SIZE_MAX));
    if (!body) return inspection_.unreadable("the body to count is not base64");
    ModelGuard guard = inspection_.guard();
    guard.preamble.clear();
    if (auto fault = guard_body(guard, {.api = Api::messages, .deployment = route_.deployment}, *body).fault)
      inspection_.refuse(fault->reason, std::move(fault->detail));
  }

  // Last, as for Messages.
  void add_text_part(Json object, std::string_view key) {
    const Json parts = inspection_.member(object, key);
    const std::string part = R"({"text":")" + preamble_ + "\"}";
    if (parts.is_array()) return splicer_.append(parts, part);
    // Google takes one item for a list.
    if (parts.is_object()) return splicer_.follow(parts, part);
    if (parts.is_given()) return inspection_.unreadable(std::string(key) + " is not a list");
    splicer_.set(object, key, parts, '[' + part + ']');
  }

  void add_instruction(Json request) {
    const Json instruction = inspection_.member(request, "systemInstruction");
    if (instruction.is_object()) return add_text_part(instruction, "parts");
    if (instruction.is_given()) return inspection_.unreadable("systemInstruction is not an object");
    splicer_.set(request, "systemInstruction", instruction, R"({"parts":[{"text":")" + preamble_ + "\"}]}");
  }

  void change_chat(Json request) {
    const Json messages = inspection_.member(request, "messages");
    const Json options = inspection_.member(request, "stream_options");
    const bool options_first =
        !options.is_absent() && std::less()(options.text().data(), messages.text().data());
    if (options_first) ask_for_usage(request, options);
    if (!preamble_.empty()) add_system_message(messages);
    if (!options_first) ask_for_usage(request, options);
  }

  void ask_for_usage(Json request, Json options) {
    const Json wanted = inspection_.member(options, "include_usage");
    const Json stream = inspection_.member(request, "stream");
    if (!stream.is_given() || stream.text() == "false") return;
    // Some servers stream for 1 or "true" too.
    if (stream.text() != "true") return inspection_.unreadable("stream is not a boolean");
    if (wanted.text() == "true") return;
    if (options.is_given() && (!options.is_object() || (wanted.is_given() && wanted.text() != "false")))
      return inspection_.unreadable("stream_options.include_usage is not a boolean");
    options.is_object() ? splicer_.set(options, "include_usage", wanted, "true")
                        : splicer_.set(request, "stream_options", options, R"({"include_usage":true})");
    usage_option_ = splicer_.last();
  }

  // Many models' templates take only one system message, so the preamble joins the client's.
  void add_system_message(Json messages) {
    if (!messages.is_array()) return inspection_.unreadable("messages is not a list");
    Children first(messages);
    const std::string role = first.next() ? inspection_.member(first.value(), "role").string() : "";
    if (role != "system" && role != "developer") {
      return splicer_.insert(
          messages, 1, {R"({"role":"system","content":")", preamble_, messages.is_hollow() ? "\"}" : "\"},"});
    }
    const Json content = inspection_.member(first.value(), "content");
    if (!content.is_array()) return lead_text(first.value(), "content");
    splicer_.insert(content, 1,
                    {R"({"type":"text","text":")", preamble_, content.is_hollow() ? "\"}" : "\"},"});
  }

  void lead_text(Json object, const std::string& key) {
    const Json text = inspection_.member(object, key);
    if (text.is_string())
      return splicer_.insert(text, 1, {preamble_, text.text().size() > 2 ? "\\n\\n" : ""});
    if (text.is_given()) return inspection_.unreadable(key + " is not a string");
    splicer_.set(object, key, text, '"' + preamble_ + '"');
  }

  // False if the provider could drop the item, or keep it.
  bool add_developer_message(Json request) {
    for (const char* key : {"truncation", "context_management", "previous_response_id", "conversation"}) {
      if (inspection_.member(request, key).is_given()) return false;
    }
    const Json input = inspection_.member(request, "input");
    if (!input.is_array() || input.is_hollow()) return false;
    Json before;
    bool leading = true;
    for (Children each(input); each.next();) {
      const std::string type = inspection_.type_of(each.value());
      leading = leading && type == "additional_tools";
      // A compaction stands for all that precedes it.
      if (leading || (type.find("compaction") != std::string::npos && type != "compaction_trigger"))
        before = each.value();
    }
    const std::string item =
        R"({"type":"message","role":"developer","content":[{"type":"input_text","text":")" + preamble_ +
        "\"}]}";
    before.is_absent() ? splicer_.insert(input, 1, {item, ","})
                       : splicer_.insert(before, before.text().size(), {",", item});
    return true;
  }

  const ModelRoute& route_;
  Inspection inspection_;
  Splicer splicer_;
  std::string preamble_;
  std::string model_;
  std::optional<Splice> usage_option_;
  TokenBound bound_;
};

}  // namespace

GuardedBody guard_body(const ModelGuard& guard, const ModelRoute& route, std::string_view body) {
  JsonOutline outline;
  if (auto flaw = find_json_flaw(body, &outline))
    return {Fault{Reason::model_request_unreadable, std::move(*flaw)}};
  return BodyReader(guard, route, body).read(Json::root_of(body, &outline));
}

}  // namespace postern::proxy::llm
