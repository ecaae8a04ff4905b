#include "sdk/driver/policies.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "common/policy/credential_secrets.hpp"
#include "common/policy/loader/yaml_escapes.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/text_encoding.hpp"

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

json::value yaml_as_json(std::string_view text, std::string_view source) {
  const YamlNode root = YamlNode::parse(text, source);
  std::string clean = decode_text(text);
  std::ranges::replace(clean, '\r', '\n');
  try {
    return as_json(root, YAML::Load(respell_escapes(clean)));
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
