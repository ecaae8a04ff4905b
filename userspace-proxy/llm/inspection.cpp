#include "userspace-proxy/llm/inspection.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace postern::proxy::llm {
namespace {

constexpr std::size_t kMaxModelLength = 256;

// Is loosely() the same for both? `name` is ASCII. Most keys differ at once, and need no copy.
bool reads_as(std::string_view key, std::string_view name) {
  for (std::size_t at = 0; at < std::min(key.size(), name.size()); ++at) {
    if (key[at] < 'a' || key[at] > 'z' || name[at] < 'a') break;
    if (key[at] != name[at]) return false;
  }
  return loosely(key) == loosely(name);
}

std::string in_snake_case(std::string_view name) {
  std::string result;
  for (const char c : name) result += c >= 'A' && c <= 'Z' ? std::string{'_', c} : std::string{c};
  return without_case(result);
}

bool searches_by_itself(std::string_view model) {
  if (contains_ignoring_case(model, "deep-research")) return true;
  while (!model.empty()) {
    const std::string_view word = model.substr(0, model.find_first_of("-._:/@, "));
    if (is_one_of(word, {"search", "online", "sonar", "compound"})) return true;
    model.remove_prefix(std::min(model.size(), word.size() + 1));
  }
  return false;
}

}  // namespace

bool is_one_model(std::string_view model) {
  constexpr std::string_view kMarks = "-._:/@+~[]";
  return model.size() <= kMaxModelLength && model.find("..") == std::string_view::npos &&
         std::ranges::all_of(without_case(model), [&](char c) {
           return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ||
                  kMarks.find(c) != std::string_view::npos;
         });
}

bool matches_pattern(std::string_view pattern, std::string_view name) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t at = star;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.substr(at).ends_with(pattern);
    at = name.find(pattern.substr(0, star), at);
    if (at == std::string_view::npos) return false;
    at += star;
  }
}

std::string cite(std::string_view name) {
  return fmt::format("'{}'", name.substr(0, 80));
}

void Inspection::refuse(Reason reason, std::string detail) {
  if (!fault_) fault_ = Fault{reason, std::move(detail)};
}

void Inspection::need(std::string_view feature, std::string_view what, Names other_names) {
  const auto is_listed = [this](std::string_view word) { return lists(guard_, word); };
  needs_allow_ = true;
  if (is_listed(feature) || std::ranges::any_of(other_names, is_listed)) return;
  refuse(Reason::provider_fetch, fmt::format("{} needs {} under llm.allow", what, cite(feature)));
}

Json Inspection::member(Json object, std::string_view name) {
  Json found;
  for (Children each(object); object.is_object() && each.next();) {
    const std::string& key = each.key();
    if (key != name && !reads_as(key, name)) continue;
    if (found.is_absent() && (key == name || (takes_snake_case_ && key == in_snake_case(name)))) {
      found = each.value();
    } else {
      unreadable(fmt::format("the key {} could be read as {}", cite(key), cite(name)));
    }
  }
  return found;
}

std::string Inspection::type_of(Json object) {
  const Json type = member(object, "type");
  if (type.is_given() && !type.is_string()) unreadable("a type is not a string");
  return type.string();
}

void Inspection::check_model(std::string_view model) {
  const auto matches = [&](const std::string& pattern) {
    return pattern == model || (!model.empty() && is_one_model(model) && matches_pattern(pattern, model));
  };
  if (!guard_.models.empty() && std::ranges::none_of(guard_.models, matches)) {
    refuse(Reason::model_not_allowed,
           model.empty() ? "the request names no model" : "the request names the model " + cite(model));
  }
  if (model.size() > kMaxModelLength) unreadable("the model's name is too long");
  if (searches_by_itself(model)) need("web_search", "the model " + cite(model));
  if (model.starts_with("arn:") && model.find(":prompt/") != std::string_view::npos)
    need("prompt", "the model " + cite(model));
  // LiteLLM sends the call to such a name, for some providers.
  if (contains_ignoring_case(model, "http://") || contains_ignoring_case(model, "https://"))
    need("url_sources", "the model " + cite(model));
}

}  // namespace postern::proxy::llm
