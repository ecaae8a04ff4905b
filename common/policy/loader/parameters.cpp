#include "common/policy/loader/parameters.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "common/policy/loader/values.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxParameters = 64;
constexpr std::size_t kMaxParameterBytes = 1024;
constexpr std::int64_t kMaxPatternMemory = 1 << 20;

// What is wrong with a value, if anything. An empty one could join two stars, or drop a path's segment.
std::string find_fault(const std::string& value, const std::optional<RE2>& pattern) {
  if (value.empty()) return "is empty";
  if (value.size() > kMaxParameterBytes) return fmt::format("is longer than {} bytes", kMaxParameterBytes);
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    return "has a line break or another control character";
  }
  if (pattern && !RE2::FullMatch(value, *pattern)) {
    return fmt::format("does not match the pattern {}", quote(pattern->pattern()));
  }
  return "";
}

}  // namespace

ParameterSet::ParameterSet(const YamlNode& spec, const Parameters& given, bool all_needed) {
  const std::vector<YamlNode> nodes = spec.items_of("parameters");
  if (nodes.size() > kMaxParameters) nodes[kMaxParameters].fail("more than the limit of {}", kMaxParameters);
  for (const YamlNode& node : nodes) declare(node, given);
  for (const auto& [name, value] : given) {
    if (values_.contains(name)) continue;
    spec.find("parameters")
        .value_or(spec)
        .fail("--set {}: the policy declares no such parameter{}", printable(name), suggestion(name));
  }
  for (std::size_t i = 0; all_needed && i < nodes.size(); ++i) {
    if (!summaries_[i].has_value)
      nodes[i].fail("\"{0}\" has no value: pass --set {0}=VALUE", summaries_[i].name);
  }
}

void ParameterSet::declare(const YamlNode& node, const Parameters& given) {
  node.allow_fields({"name", "pattern", "default"});
  const std::string name = read_identifier(node.require("name"));
  if (values_.contains(name)) node.fail("{} is declared twice", quote(name));

  std::optional<RE2> pattern;
  if (const auto field = node.find("pattern")) {
    if (field->text().size() > kMaxParameterBytes) field->fail("longer than {} bytes", kMaxParameterBytes);
    RE2::Options options;
    options.set_log_errors(false);
    options.set_max_mem(kMaxPatternMemory);
    pattern.emplace(field->text(), options);
    if (!pattern->ok()) field->fail("not a valid RE2 expression: {}", printable(pattern->error()));
  }

  std::optional<std::string>& value = values_[name];
  if (const auto field = node.find("default")) {
    value = field->text();
    const std::string fault = find_fault(*value, pattern);
    if (!fault.empty()) field->fail("{} {}", quote(*value), fault);
  }
  const bool required = !value;
  if (const auto found = given.find(name); found != given.end()) {
    value = found->second;
    const std::string fault = find_fault(*value, pattern);
    if (!fault.empty()) node.fail("--set {}: the value {} {}", name, quote(*value), fault);
  }
  summaries_.push_back({name, required, value.has_value()});
}

std::string ParameterSet::suggestion(std::string_view name) const {
  std::vector<std::string_view> names;
  names.reserve(values_.size());
  for (const auto& entry : values_) names.emplace_back(entry.first);
  return suggest_name(name, names);
}

Expansion ParameterSet::expand(const YamlNode& node, std::string_view text, Escape escape) {
  Expansion expansion;
  for (auto start = text.find("${"); start != std::string_view::npos; start = text.find("${")) {
    const auto end = text.find('}', start);
    if (end == std::string_view::npos) node.fail("{} has a \"${{\" with no \"}}\"", quote(node.text()));
    const std::string_view name = text.substr(start + 2, end - start - 2);
    const auto found = values_.find(name);
    if (found == values_.end()) {
      node.fail("the parameter {} is not declared under spec.parameters{}", quote(name), suggestion(name));
    }
    expansion.complete = expansion.complete && found->second.has_value();
    std::string value = found->second.value_or("x");
    if (escape != nullptr) value = escape(value);
    bytes_filled_in_ += value.size();
    if (bytes_filled_in_ > kMaxYamlBytes) {
      node.fail("parameters add more than the limit of {} MiB to the policy", kMaxYamlBytes >> 20U);
    }
    expansion.text.append(text.substr(0, start)).append(value);
    text.remove_prefix(end + 1);
  }
  expansion.text += text;
  return expansion;
}

}  // namespace postern
