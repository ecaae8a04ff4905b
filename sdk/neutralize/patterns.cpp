#include "sdk/neutralize/patterns.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/error.hpp"
#include "common/tool_patterns.hpp"
#include "sdk/neutralize/folding.hpp"

namespace postern::neutral {
namespace {

constexpr std::u32string_view kAnyFolders = U"**";

constexpr std::array<std::u32string_view, 4> kManualFolders{U"doc", U"docs", U"documentation", U"wiki"};
// OpenHands takes these in any letter case.
constexpr std::array<std::string_view, 4> kCaselessPages{"AGENTS.md", "AGENT.md", "CLAUDE.md", "GEMINI.md"};

// Is a file that matches `page` no more than a page, where letter case counts?
bool is_ordinary_page(std::string_view name, std::string_view page, bool in_manual) {
  const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
  if (name == page) return in_manual && std::ranges::none_of(name, is_capital);
  // Any longer spelling is a disguise.
  return name.size() == page.size() && (in_manual || std::ranges::count(kCaselessPages, page) == 0);
}

bool name_matches(std::u32string_view part, std::u32string_view name) {
  std::size_t in_part = 0;
  std::size_t after_star = 0;
  std::size_t star_reach = 0;
  for (std::size_t in_name = 0; in_name < name.size();) {
    if (in_part < part.size() && part[in_part] == '*') {
      after_star = ++in_part;
      star_reach = in_name;
    } else if (in_part < part.size() && (part[in_part] == '?' || part[in_part] == name[in_name])) {
      ++in_part;
      ++in_name;
    } else if (after_star != 0) {
      in_part = after_star;
      in_name = ++star_reach;
    } else {
      return false;
    }
  }
  return part.find_first_not_of('*', in_part) == std::u32string_view::npos;
}

}  // namespace

Patterns::Patterns(const NeutralizeOptions& options) : any_case_(options.any_case) {
  for (const auto& [tool, text] : kToolPatterns) add(tool, text);
  for (const std::string& text : options.also) add({}, text);
}

void Patterns::add(std::string_view tool, std::string_view text) {
  const auto refusal = [text](std::string_view cause) {
    return Error("the pattern \"{}\" {}", printable(text.substr(0, 200)), cause);
  };
  if (text.starts_with('!')) throw refusal("begins with !, but a pattern cannot make an exception");
  if (text.find('\\') != text.npos) throw refusal("has a backslash: separate folders with /");
  if (text.find_first_of("[{") != text.npos)
    throw refusal("has a bracket or brace: the wildcards are *, ? and **");
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < ' '; })) {
    throw refusal("has a control character");
  }
  Pattern pattern{.tool = tool,
                  .at_top_only = text.starts_with('/') || text.starts_with("./"),
                  .folder_only = text.ends_with('/')};
  if (!tool.empty() && text.ends_with(".md") && !text.starts_with('.'))
    pattern.page = text.substr(text.rfind('/') + 1);
  std::vector<std::u32string>& parts = pattern.parts;
  for (const auto& name : std::filesystem::path(text).relative_path()) {
    if (name.empty() || name == ".") continue;
    std::u32string part = fold(name.native());
    if (part.empty()) throw refusal("has a part that names nothing inside the tree");
    if (part == kAnyFolders && parts.empty()) {
      pattern.at_top_only = false;
    } else if (part != kAnyFolders || parts.back() != kAnyFolders) {
      parts.push_back(std::move(part));
    }
  }
  if (!parts.empty() && parts.back() == kAnyFolders) {
    parts.pop_back();
    pattern.folder_only = true;
  }
  if (std::ranges::all_of(parts, [](const auto& part) { return part.find_first_not_of('*') == part.npos; })) {
    throw refusal("names no file in particular");
  }
  patterns_.push_back(std::move(pattern));
}

Patterns::Progress Patterns::at_top() const {
  Progress progress;
  for (std::size_t index = 0; index < patterns_.size(); ++index) {
    if (patterns_[index].at_top_only) progress.positions.push_back({index, 0});
  }
  return progress;
}

Patterns::Step Patterns::step(const Progress& progress, std::string_view name,
                              std::u32string_view folded_name, bool may_be_folder) const {
  const bool is_dot_git = folded_name == U".git";
  Step step{
      .progress = {.in_dot_git = progress.in_dot_git || is_dot_git,
                   .in_manual = progress.in_manual || std::ranges::count(kManualFolders, folded_name) > 0}};
  std::vector<Progress::Position>& next = step.progress.positions;
  const auto advance = [&](std::size_t index, std::size_t part) {
    const Pattern& pattern = patterns_[index];
    if (progress.in_dot_git && pattern.tool.empty()) return;
    if (pattern.parts[part] == kAnyFolders) next.push_back({index, part++});
    // No wildcard takes a repository's history with it.
    if (is_dot_git ? pattern.parts[part] != folded_name : !name_matches(pattern.parts[part], folded_name))
      return;
    if (part + 1 < pattern.parts.size()) {
      next.push_back({index, part + 1});
    } else if ((!step.tool || !step.other_spelling.empty()) && (may_be_folder || !pattern.folder_only)) {
      const bool is_page = !pattern.page.empty() && is_ordinary_page(name, pattern.page, progress.in_manual);
      if (is_page && name == pattern.page) return;
      step.tool = pattern.tool;
      step.other_spelling = is_page && !any_case_ ? pattern.page : "";
    }
  };
  for (std::size_t index = 0; index < patterns_.size(); ++index) {
    if (!patterns_[index].at_top_only) advance(index, 0);
  }
  for (const auto& [index, part] : progress.positions) advance(index, part);
  std::sort(next.begin(), next.end());
  next.erase(std::unique(next.begin(), next.end()), next.end());
  if (!next.empty()) step.tool_below = patterns_[next.front().pattern].tool;
  return step;
}

bool Patterns::covers(std::string_view path) const {
  const std::filesystem::path names = std::filesystem::path(path).lexically_normal().relative_path();
  Progress progress = at_top();
  for (auto name = names.begin(); name != names.end() && !name->empty(); ++name) {
    Step next = step(progress, name->native(), fold(name->native()), std::next(name) != names.end());
    if (next.tool && next.other_spelling.empty()) return true;
    progress = std::move(next.progress);
  }
  return false;
}

}  // namespace postern::neutral

std::span<const postern::NeutralizePattern> postern::built_in_neutralize_patterns() {
  static constexpr auto kPatterns = [] {
    std::array<NeutralizePattern, kToolPatterns.size()> patterns;
    std::ranges::transform(kToolPatterns, patterns.begin(), [](const ToolPattern& each) {
      return NeutralizePattern{each.tool, each.pattern};
    });
    return patterns;
  }();
  return kPatterns;
}
