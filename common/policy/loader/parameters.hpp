// A policy's parameters: their declarations, their values, and ${name} in the policy's text.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/policy/loader/loader.hpp"
#include "common/policy/loader/yaml_reader.hpp"

namespace postern {

// Text with its parameters filled in.
struct Expansion {
  std::string text;
  bool complete = true;  // false if a stand-in took the place of a parameter that has no value
};

class ParameterSet {
 public:
  // Makes a value stand for itself where it is put.
  using Escape = std::string (*)(std::string_view value);

  // Throws Error on a bad declaration, or on a value that is unknown, does not fit, or is missing when
  // `all_needed`.
  ParameterSet(const YamlNode& spec, const Parameters& given, bool all_needed);

  const std::vector<ParameterSummary>& summaries() const { return summaries_; }

  // Fills in `text`, which is all or part of `node`'s.
  Expansion expand(const YamlNode& node, std::string_view text, Escape escape = nullptr);

 private:
  void declare(const YamlNode& node, const Parameters& given);
  std::string suggestion(std::string_view name) const;

  std::vector<ParameterSummary> summaries_;
  std::map<std::string, std::optional<std::string>, std::less<>> values_;
  std::size_t bytes_filled_in_ = 0;
};

}  // namespace postern
