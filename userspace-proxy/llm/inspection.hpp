// One reading of a request's body: the guard that it is held to, and the first fault found.
#pragma once

#include <optional>
#include <string>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/json/view.hpp"
#include "userspace-proxy/llm/route.hpp"

namespace postern::proxy::llm {

class Inspection {
 public:
  Inspection(const ModelGuard& guard, Api api) : guard_(guard), takes_snake_case_(is_gemini(api)) {}

  const ModelGuard& guard() const { return guard_; }
  const std::optional<Fault>& fault() const { return fault_; }
  bool needs_allow() const { return needs_allow_; }

  void refuse(Reason reason, std::string detail);
  void unreadable(std::string detail) { refuse(Reason::model_request_unreadable, std::move(detail)); }
  // Refuses `what`, unless the guard lists the feature or one of its other names.
  void need(std::string_view feature, std::string_view what, Names other_names = {});
  // Refuses a key that only some parsers would take for `name`. Google takes its snake_case too.
  Json member(Json object, std::string_view name);
  // Empty if there is none. Refuses one that is no string.
  std::string type_of(Json object);
  void check_model(std::string_view model);

 private:
  const ModelGuard& guard_;
  std::optional<Fault> fault_;
  bool takes_snake_case_;
  bool needs_allow_ = false;
};

// A name from the sandbox, short enough for a message.
std::string cite(std::string_view name);
// LiteLLM calls each model of "a,b", and gateways put a name into a URL.
bool is_one_model(std::string_view model);
// In the pattern, `*` is any text.
bool matches_pattern(std::string_view pattern, std::string_view name);

}  // namespace postern::proxy::llm
