#include "agent/harness/driver/policies.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "agent/policy/credential_reader.hpp"
#include "agent/policy/text_encoding.hpp"
#include "agent/policy/yaml_reader.hpp"

namespace postern {
namespace harness {
namespace {

namespace json = boost::json;

// `typed` is the same value, as yaml-cpp reads it: only that knows whether a scalar was quoted.
json::value as_json(const YamlNode& node, const YAML::Node& typed) {
  if (node.is_null()) return nullptr;
  if (node.is_mapping()) {
    json::object object;
    for (const YamlNode& key : node.keys())
      object[key.text()] = as_json(node.require(key.text()), typed[key.text()]);
    return object;
  }
  if (node.is_list()) {
    json::array array;
    for (const YamlNode& item : node.items()) array.push_back(as_json(item, typed[array.size()]));
    return array;
  }
  const std::string& text = node.text();
  if (typed && typed.Tag() == "?") {
    if (const auto number = parse_decimal(text)) return *number;
    if (text == "true" || text == "false") return text == "true";
  }
  return json::string(text);
}

}  // namespace

Parameters parameters_of(const PolicyText& policy, const Parameters& all) {
  Parameters own;
  for (const ParameterSummary& declared : summarize_policy(policy.text, policy.source, {}).parameters) {
    if (const auto given = all.find(declared.name); given != all.end()) own.insert(*given);
  }
  return own;
}

Policy load(const PolicyText& policy, const Parameters& all) {
  return load_policy(policy.text, policy.source, parameters_of(policy, all));
}

std::vector<std::string> needed_secrets(const SandboxSpec& spec) {
  std::set<std::string> names;
  for (const auto& text : {spec.policy, spec.setup}) {
    for (const Credential& credential :
         text ? load(*text, spec.parameters).credentials : std::vector<Credential>{})
      std::ranges::copy(secrets_of(credential), std::inserter(names, names.end()));
  }
  return {names.begin(), names.end()};
}

bool covers(const EgressRule& rule, std::string_view host) {
  if (rule.hosts.empty()) return false;
  const Matcher alone({.egress = {{.name = rule.name, .hosts = rule.hosts, .ports = rule.ports}}}, {});
  return alone.judge_name(host).allowed();
}

std::vector<std::string> sample_paths(const EgressRule& rule,
                                      std::initializer_list<std::string_view> fillings) {
  std::vector<std::string> samples;
  for (const RequestCondition& condition : rule.http) {
    for (const std::string& pattern : condition.paths) {
      const std::size_t last = pattern.rfind('*');
      if (last == std::string::npos) {
        samples.push_back(pattern);
        continue;
      }
      std::string before = pattern.substr(0, pattern.find_last_not_of('*', last) + 1);
      std::ranges::replace(before, '*', 'x');
      for (const std::string_view filling : fillings)
        samples.push_back(fmt::format("{}{}{}", before, filling, pattern.substr(last + 1)));
    }
  }
  return samples;
}

Matcher matcher_of_one(const Policy& policy, EgressRule rule) {
  for (RequestCondition& condition : rule.http) condition.query.clear();
  return Matcher({.deny = policy.deny, .egress = {std::move(rule)}}, {});
}

bool only_reads(const EgressRule& rule) {
  const auto reads = [](const RequestCondition& condition) {
    return !condition.methods.empty() &&
           std::ranges::all_of(condition.methods,
                               [](const std::string& method) { return method == "GET" || method == "HEAD"; });
  };
  return !rule.http.empty() && rule.upgrade.empty() && std::ranges::all_of(rule.http, reads);
}

json::value yaml_as_json(std::string_view text, std::string_view source) {
  const YamlNode root = YamlNode::parse(text, source);
  std::string clean = decode_text(text);
  std::ranges::replace(clean, '\r', '\n');
  try {
    return as_json(root, YAML::Load(clean));
  } catch (const YAML::Exception& error) {
    throw Error("{}: {}", printable(source), printable(error.msg));
  }
}

json::object policy_document(const PolicyText& policy) {
  const json::value root = yaml_as_json(policy.text, policy.source);
  const json::value* items = root.as_object().if_contains("items");
  return (items != nullptr ? items->at(0) : root).as_object();
}

}  // namespace harness

PolicyText PolicyText::from_file(const std::string& path) {
  return {harness::refusing([&] { return read_policy_text(path); }), path};
}

}  // namespace postern
