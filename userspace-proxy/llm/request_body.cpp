#include "userspace-proxy/llm/request_body.hpp"

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/llm/features.hpp"

namespace postern::proxy::llm {
namespace {

// What the preambles of a batch may add to its body, between them.
constexpr std::size_t kMaxGrowth = std::size_t{8} << 20U;
constexpr std::size_t kRoomForLaterChanges = 64;

// Copies a body, with changes that come in the order of their places.
class Splicer {
 public:
  explicit Splicer(std::string_view body) : body_(body), copied_(body.begin()) {}

  void replace(std::string_view old, Names parts) {
    std::size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    growth_ += size - std::min(size, old.size());
    if (result_.empty()) result_.reserve(body_.size() + growth_ + kRoomForLaterChanges);
    result_.append(copied_, old.begin());
    last_offset_ = result_.size();
    last_old_ = old;
    for (const std::string_view part : parts) result_ += part;
    copied_ = old.end();
  }
  void insert(Json value, std::size_t offset, Names parts) { replace(value.text().substr(offset, 0), parts); }
  // As the last member or item.
  void append(Json parent, std::string_view child) {
    insert(parent, parent.text().size() - 1, {parent.is_hollow() ? "" : ",", child});
  }
  void set(Json object, std::string_view key, Json old, const std::string& value) {
    if (!old.is_absent()) return replace(old.text(), {value});
    append(object, '"' + std::string(key) + "\":" + value);
  }

  Splice last() const { return {last_offset_, result_.size() - last_offset_, std::string(last_old_)}; }
  std::size_t growth() const { return growth_; }
  std::string finish() {
    if (!result_.empty()) result_.append(copied_, body_.end());
    return std::move(result_);
  }

 private:
  std::string_view body_;
  std::string_view::const_iterator copied_;
  std::string result_;
  std::size_t growth_ = 0;
  std::size_t last_offset_ = 0;
  std::string_view last_old_;
};

class BodyReader {
 public:
  BodyReader(const ModelGuard& guard, const ModelRoute& route, std::string_view body)
      : route_(route), inspection_(guard), splicer_(body), preamble_(json_escaped(guard.preamble)) {}

  GuardedBody read(Json root) {
    route_.api == Api::message_batch ? batch(root) : call(route_.api, root);
    if (inspection_.fault()) return {inspection_.fault(), model_};
    // With a feature such as url_sources, a server of the sandbox's could fail the first attempt and not the
    // second.
    return {std::nullopt, model_, splicer_.finish(), usage_option_.has_value(),
            inspection_.needs_allow() ? std::nullopt : usage_option_};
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
    if (model.is_given() || route_.deployment.empty()) inspection_.check_model(model_);
    if (!route_.deployment.empty()) inspection_.check_model(model_ = route_.deployment);
    check_features(inspection_, api, request);
    if (inspection_.fault()) return;
    if (api == Api::chat) return change_chat(request);
    if (preamble_.empty() || api == Api::search) return;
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
    splicer_.replace(system.text(), {R"([{"type":"text","text":)", system.text(), "},", block, "]"});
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
};

}  // namespace

GuardedBody guard_body(const ModelGuard& guard, const ModelRoute& route, std::string_view body) {
  JsonOutline outline;
  if (auto flaw = find_json_flaw(body, &outline))
    return {Fault{Reason::model_request_unreadable, std::move(*flaw)}};
  return BodyReader(guard, route, body).read(Json::root_of(body, &outline));
}

}  // namespace postern::proxy::llm
