#include "run/workspace/git_layout.hpp"

#include <algorithm>
#include <climits>

namespace postern::workspace {

bool is_git_folder(const fs::path& folder, const std::vector<Entry>& entries) {
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(entries, [&](const Entry& entry) { return entry.is_named(name); });
  };
  if (Entry{folder.filename()}.is_named(".git")) return true;
  if (!has("HEAD") || !(has("commondir") || (has("objects") && has("refs")))) return false;
  const fs::file_type type = type_of(folder / "HEAD");
  if (type != fs::file_type::regular) return type == fs::file_type::symlink || type == fs::file_type::unknown;
  // An empty or unreadable HEAD counts, as does one that starts with an object's name.
  const std::string start = read_start(folder / "HEAD", 40);
  return start.starts_with("ref:") || start.find_first_not_of("0123456789abcdefABCDEF") == start.npos;
}

bool is_git_folder(const fs::path& folder) {
  const auto entries = folder.empty() ? std::nullopt : list_plain(folder);
  return entries && is_git_folder(folder, *entries);
}

fs::path read_pointer(const fs::path& file, std::string_view prefix) {
  std::string text = read_start(file, PATH_MAX);
  if (text.size() == PATH_MAX || !text.starts_with(prefix) || text.find('\0') != text.npos) return {};
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text.substr(prefix.size());
}

fs::path named_git_folder(const fs::path& work_tree) {
  fs::path dot_git = work_tree / ".git";
  const fs::path real = real_path(dot_git);
  if (real.empty()) return type_of(dot_git) == fs::file_type::symlink ? dot_git : real;
  if (type_of(real) == fs::file_type::directory) return dot_git;
  const fs::path named = read_pointer(real, "gitdir: ");
  return named.empty() ? named : work_tree / named;
}

fs::path named_common_folder(const fs::path& git_folder) {
  return below(git_folder, read_pointer(real_path(git_folder / "commondir")).native());
}

fs::path real_path(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path, missing);
}

std::vector<std::string> nested_git_folders(const fs::path& git_folder, Closed closed) {
  std::vector<std::string> found;
  walk(git_folder, closed, [&](const fs::path& folder, std::vector<Entry>& entries) {
    if (folder != git_folder && !is_git_folder(folder, entries)) return;
    if (folder != git_folder) found.push_back(folder.lexically_relative(git_folder));
    std::erase_if(entries,
                  [](const Entry& entry) { return entry.name != "modules" && entry.name != "worktrees"; });
  });
  return found;
}

fs::path below(const fs::path& folder, std::string_view name) {
  return name.empty() ? folder : folder / name;
}

}  // namespace postern::workspace
