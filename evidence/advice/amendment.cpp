#include "evidence/advice/amendment.hpp"

#include <fmt/ranges.h>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include <sstream>

#include "common/error.hpp"
#include "common/policy/loader/yaml_escapes.hpp"
#include "common/policy/policy_json.hpp"

namespace postern {
namespace {

using Lines = std::vector<std::string>;

void use_block_style(YAML::Node node, int depth) {
  node.SetStyle(YAML::EmitterStyle::Block);
  if (depth == 0) return;
  for (auto member : node) {
    if (node.IsMap() && member.second.size() > 0) use_block_style(member.second, depth - 1);
  }
}

std::string written_anew(std::string_view text, const Suggestion& suggestion) {
  YAML::Node policy;
  for (const YAML::Node& document : YAML::LoadAll(respell_escapes(std::string(text)))) {
    if (document.IsMap()) policy.reset(document["items"] ? document["items"][0] : document);
  }
  YAML::Node spec = policy["spec"];
  if (spec.IsMap() && std::as_const(spec)["mode"]) spec["mode"] = "enforce";
  for (const SuggestedRule& rule : suggestion.egress) spec["egress"].push_back(YAML::Load(rule.yaml));
  for (const SuggestedRule& rule : suggestion.ingress) spec["ingress"].push_back(YAML::Load(rule.yaml));
  use_block_style(policy, 2);
  return YAML::Dump(policy) + '\n';
}

// Nothing for a line that is blank, or only a comment.
std::optional<std::size_t> indent_of(const std::string& line) {
  const std::size_t indent = line.find_first_not_of(" \t");
  return indent == std::string::npos || line[indent] == '#' ? std::nullopt : std::optional(indent);
}

// One past the last line that belongs to the key in line `at`.
std::size_t end_of_block(const Lines& lines, std::size_t at) {
  const std::size_t own = indent_of(lines[at]).value_or(0);
  std::size_t end = at + 1;
  for (std::size_t next = end; next < lines.size(); ++next) {
    const auto indent = indent_of(lines[next]);
    if (!indent) continue;
    if (*indent < own || (*indent == own && lines[next].compare(own, 2, "- ") != 0)) break;
    end = next + 1;
  }
  return end;
}

std::size_t indent_within(const Lines& lines, std::size_t at) {
  for (std::size_t next = at + 1, end = end_of_block(lines, at); next < end; ++next) {
    if (const auto indent = indent_of(lines[next])) return *indent;
  }
  return indent_of(lines[at]).value_or(0) + 2;
}

// Finds the line of a key between two lines, or adds one. An empty `[]` or `{}` makes way for what is to
// come.
std::size_t open_key(Lines& lines, std::size_t from, std::size_t to, std::size_t indent,
                     std::string_view name) {
  const std::string key = std::string(indent, ' ').append(name) + ':';
  for (std::size_t at = from; at < to; ++at) {
    if (!lines[at].starts_with(key)) continue;
    RE2::Replace(&lines[at], R"(^([^:]*:) *(\[\]|\{\}|null))", R"(\1)");
    return at;
  }
  lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(to), key);
  return to;
}

void append_rules(Lines& lines, std::string_view list, const std::vector<SuggestedRule>& rules) {
  if (rules.empty()) return;
  const std::size_t spec = open_key(lines, 0, lines.size(), 0, "spec");
  const std::size_t key =
      open_key(lines, spec + 1, end_of_block(lines, spec), indent_within(lines, spec), list);
  Lines added;
  const std::size_t indent = indent_within(lines, key);
  for (const auto& [yaml, comment] : rules)
    added.push_back(fmt::format("{:{}}- {}  # {}", "", indent, yaml, comment));
  lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(end_of_block(lines, key)), added.begin(),
               added.end());
}

std::string edited_in_place(std::string_view text, const Suggestion& suggestion) {
  Lines lines;
  std::istringstream source{std::string(text)};
  static const RE2 kLearning(R"(^( +mode: *)["']?(?i:learn)["']?)");
  for (std::string line; std::getline(source, line); lines.push_back(line)) {
    if (line.ends_with('\r')) line.pop_back();
    RE2::Replace(&line, kLearning, R"(\1enforce)");
  }
  append_rules(lines, "egress", suggestion.egress);
  append_rules(lines, "ingress", suggestion.ingress);
  const std::string_view ending = text.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
  return fmt::format("{}{}", fmt::join(lines, ending), ending);
}

}  // namespace

// Editing lines is a guess at the file's layout, so its result is used only if it means the same as the sure
// way's.
std::string amend_policy(std::string_view text, const Parameters& parameters, const Suggestion& suggestion) {
  std::string anew = written_anew(text, suggestion);
  const std::string digest = policy_digest(load_policy(anew, "the suggested policy", parameters));
  // The second is in block style, so that a policy in any other still gets the rules' comments.
  for (const std::string& base : {std::string(text), written_anew(text, {})}) {
    try {
      std::string edited = edited_in_place(base, suggestion);
      if (policy_digest(load_policy(edited, "", parameters)) == digest) return edited;
    } catch (const Error&) {
      // It was not in block style.
    }
  }
  return anew;
}

}  // namespace postern
