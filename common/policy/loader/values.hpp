// Reads, checks and normalises the single values of a policy.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/policy/loader/parameters.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/policy/policy.hpp"

namespace postern {

// The name of a policy, parameter, credential or secret.
std::string read_identifier(const YamlNode& node);
std::string read_rule_name(const YamlNode& node);
std::string read_variable_name(const YamlNode& node);
std::string read_header_name(const YamlNode& node);
std::string read_header_text(const YamlNode& node, ParameterSet& parameters);
Protocol read_protocol(const YamlNode& node);
std::string_view protocol_name(Protocol protocol);
std::string read_query_name(const YamlNode& node);
std::string read_upgrade_token(const YamlNode& node);

// These return nothing for a value that waits for a parameter.
std::optional<std::string> read_host(const YamlNode& node, ParameterSet& parameters);
std::optional<Cidr> read_cidr(const YamlNode& node, ParameterSet& parameters);
std::optional<std::uint16_t> read_port(const YamlNode& node, ParameterSet& parameters);
std::optional<std::string> read_method(const YamlNode& node, ParameterSet& parameters);
std::optional<std::string> read_path(const YamlNode& node, ParameterSet& parameters);
std::optional<std::string> read_query_value(const YamlNode& node, ParameterSet& parameters);
std::optional<std::string> read_repository(const YamlNode& node, ParameterSet& parameters);
std::optional<Upstream> read_upstream(const YamlNode& node, ParameterSet& parameters);
// A number of bytes, such as 4096, 10k or 1Mi.
std::optional<std::uint64_t> read_size(const YamlNode& node, ParameterSet& parameters);

// Order and repeats mean nothing in such a list, so they do not reach the digest.
template <typename T>
std::vector<T> read_set(const std::vector<YamlNode>& nodes, ParameterSet& parameters,
                        std::optional<T> (*read_one)(const YamlNode&, ParameterSet&)) {
  std::vector<T> result;
  for (const YamlNode& node : nodes) {
    if (auto value = read_one(node, parameters)) result.push_back(std::move(*value));
  }
  std::sort(result.begin(), result.end());
  result.erase(std::unique(result.begin(), result.end()), result.end());
  return result;
}

}  // namespace postern
