#include "run/workspace/git_files.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/git/git_config.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern::workspace {
namespace {

// `patterns` are separated by spaces.
bool matches(std::string_view text, std::string_view patterns, int flags = FNM_PATHNAME) {
  return std::ranges::any_of(split(patterns, " "), [&, whole = std::string(text)](std::string_view pattern) {
    return ::fnmatch(std::string(pattern).c_str(), whole.c_str(), flags) == 0;
  });
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string_view chomped(std::string_view text) {
  return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

// No part climbs, hides, or would make its folder a linked worktree's.
bool is_plain_name(std::string_view name) {
  return std::ranges::none_of(name, [](unsigned char byte) { return byte < ' '; }) &&
         !matches(name, ".* */.* *//* */ *.lock *.lock/* */commondir", FNM_CASEFOLD);
}

bool is_ref_content(std::string_view content) {
  content = chomped(content);
  return is_object_name(content) || (content.starts_with("ref: refs/") && is_plain_name(content));
}

// Git runs `git-merge-NAME`, which is a path in the work tree if NAME has a slash.
bool is_built_in_strategy(std::string_view name) {
  return name.find('\0') == name.npos && matches(name, "ort recursive resolve octopus ours subtree");
}

bool has_safe_options(std::string_view content) try {
  return content.find('\0') == content.npos &&
         std::ranges::all_of(neutral::parse_git_config(content), [](const neutral::GitSetting& setting) {
           return setting.key != "strategy" || is_built_in_strategy(setting.value.value_or(""));
         });
} catch (const Error&) {
  return false;
}

std::string without_commands(std::string_view todo) {
  std::string kept;
  while (!todo.empty()) {
    const std::string_view line = todo.substr(0, std::min(todo.find('\n'), todo.size() - 1) + 1);
    todo.remove_prefix(line.size());
    const std::vector<std::string_view> words = split(line, " \t\r\n");
    // What does not start with a letter is a comment, whichever sign marks them.
    if (words.empty() || !matches(words[0], "[a-z]*", 0) ||
        matches(words[0],
                "pick revert edit reword fixup squash break label reset merge update-ref noop drop "
                "[perfsbltmud]")) {
      kept += line;
    }
  }
  return kept;
}

// "OBJECT NAME", or nothing for the heading and for the peeled value of a tag.
std::optional<std::pair<std::string_view, std::string_view>> packed_ref_in(std::string_view line) {
  const std::size_t space = line.find(' ');
  if (space == line.npos || !is_object_name(line.substr(0, space))) return std::nullopt;
  return std::pair(line.substr(space + 1), line.substr(0, space));
}

}  // namespace

Role role_of(std::string_view name) {
  if (matches(name, "*.lock gc.log gc.pid info/refs MERGE_RR hooks/*.sample fsmonitor--daemon*", 0))
    return Role::scratch;
  if (!is_plain_name(name)) return Role::foreign;
  if (name == "HEAD" || name.starts_with("refs/")) return Role::ref;
  if (name == "logs/HEAD" || name.starts_with("logs/refs/")) return Role::log;
  if (name == "index") return Role::index;
  if (name == "config" || name == "config.worktree") return Role::settings;
  // With a HEAD in it, any folder could become a repository.
  if (matches(name, "*/HEAD", FNM_CASEFOLD)) return Role::foreign;
  return matches(
             name,
             "*_HEAD *_EDITMSG *_MSG MERGE_* NOTES_MERGE_* AUTO_MERGE BISECT_* EDIT_DESCRIPTION description "
             "shallow locked sharedindex.* info/exclude info/attributes info/sparse-checkout rebase-merge/* "
             "rebase-apply/* sequencer/* rr-cache/*/*image* reftable/*")
             ? Role::state
             : Role::foreign;
}

bool is_gits_own_folder(std::string_view name) {
  return matches(
      name,
      "objects lfs refs reftable logs info hooks modules worktrees rr-cache sequencer rebase-merge "
      "rebase-apply remotes branches NOTES_MERGE_WORKTREE lost-found",
      FNM_CASEFOLD);
}

std::optional<std::string> safe_content(std::string_view name, std::string_view content) {
  const auto is = [&](std::string_view patterns) { return matches(name, patterns, FNM_CASEFOLD); };
  if (is("rebase-merge/git-rebase-todo* sequencer/todo")) return without_commands(content);
  const Role role = role_of(name);
  bool is_safe = true;
  if (role == Role::ref) is_safe = is_ref_content(content);
  // So that no log can be read as settings.
  if (role == Role::log) is_safe = content.empty() || is_object_name(content.substr(0, content.find(' ')));
  if (is("rebase-merge/strategy")) is_safe = is_built_in_strategy(chomped(content));
  if (is("sequencer/opts")) is_safe = has_safe_options(content);
  // These name files for git to write.
  if (is("rebase-apply/apply-opt reftable/tables.list")) is_safe = content.find('/') == content.npos;
  if (is("MERGE_RR")) is_safe = std::ranges::all_of(split(content, {"\t\0", 2}), is_valid_index_path);
  // Older versions of git give this to a shell.
  if (is("BISECT_NAMES")) is_safe = content.find_first_of("$`;&|<>(") == content.npos;
  return is_safe ? std::optional<std::string>(content) : std::nullopt;
}

bool is_object_name(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && is_hex(text);
}

bool is_object_file(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('/') + 1);
  if (matches(name, "objects/[0-9a-f][0-9a-f]/*")) return is_object_name("00" + std::string(last));
  if (matches(name, "lfs/objects/[0-9a-f][0-9a-f]/[0-9a-f][0-9a-f]/*")) return is_object_name(last);
  return matches(name, "objects/pack/[!.]*") && matches(last, "*.pack *.idx *.rev *.mtimes *.promisor");
}

bool is_valid_index_path(std::string_view path) {
  return !path.starts_with('/') && std::ranges::none_of(split(path, "/"), [](std::string_view part) {
    return part == "." || part == ".." || Entry{std::string(part)}.is_named(".git");
  });
}

std::map<std::string, std::string> parse_packed_refs(std::string_view text) {
  std::map<std::string, std::string> refs;
  for (const std::string_view line : split(text, "\n")) {
    if (const auto ref = packed_ref_in(line); ref && ref->first.starts_with("refs/"))
      refs.emplace(ref->first, std::string(ref->second) + '\n');
  }
  return refs;
}

std::string without_packed_refs(std::string_view text, const std::map<std::string, std::string>& refs) {
  std::string kept;
  bool is_dropped = false;
  for (const std::string_view line : split(text, "\n")) {
    if (const auto ref = packed_ref_in(line)) is_dropped = refs.contains(std::string(ref->first));
    if (!is_dropped) kept.append(line).push_back('\n');
  }
  return kept;
}

}  // namespace postern::workspace
