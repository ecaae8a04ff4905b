#include "run/workspace/tool_files.hpp"

#include <algorithm>
#include <unordered_set>

#include "common/tool_patterns.hpp"
#include "run/workspace/git_layout.hpp"

namespace postern::workspace {
namespace {

// Beside the coding agents' files, which kToolPatterns lists. A folder stands for all that is in it.
constexpr std::string_view kRunUnasked =
    ".envrc .direnv .autoenv mise.toml .mise.toml mise.local.toml .mise.local.toml .mise "
    ".vscode .idea .devcontainer .devcontainer.json .exrc .nvim.lua .nvimrc .dir-locals.el .gdbinit "
    ".husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml .lefthook "
    ".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs .cargo/config.toml .cargo/config "
    ".github/workflows .gitlab-ci.yml SKILL.md .lfsconfig .bashrc .bash_profile .profile .zshrc .zshenv";

// Each is a name, or the last two names of a path.
const std::unordered_set<std::string_view>& tool_names() {
  static const auto kNames = [] {
    const std::vector<std::string_view> listed = split(kRunUnasked, " ");
    std::unordered_set<std::string_view> names(listed.begin(), listed.end());
    for (const ToolPattern& each : kToolPatterns) {
      const std::string_view name = each.pattern.substr(each.pattern.starts_with('/') ? 1 : 0);
      names.insert(name.substr(0, name.find_last_not_of("/*") + 1));
    }
    return names;
  }();
  return kNames;
}

bool is_tool_name(std::string_view parent, std::string_view name) {
  return tool_names().contains(name) ||
         (parent.starts_with('.') && tool_names().contains(std::string(parent).append("/").append(name)));
}

}  // namespace

void stamp_tool_files(const fs::path& root, const fs::path& folder, const std::vector<Entry>& entries,
                      Stamps& stamps) {
  std::string_view parent;
  bool is_in_tool_folder = false;
  for (const std::string_view name :
       split(std::string_view(folder.native()).substr(root.native().size()), "/")) {
    // Packages carry such files, and nothing reads them there.
    if (name == "node_modules" || name == "site-packages") return;
    is_in_tool_folder = is_in_tool_folder || is_tool_name(parent, name);
    parent = name;
  }
  for (const Entry& entry : entries) {
    if (entry.is_folder() || !(is_in_tool_folder || is_tool_name(parent, entry.name))) continue;
    const fs::path path = folder / entry.name;
    stamps[path] =
        stamp_of(path) ^ (entry.type == fs::file_type::symlink ? stamp_of(real_path(path)) / 2 : 0);
  }
}

}  // namespace postern::workspace
