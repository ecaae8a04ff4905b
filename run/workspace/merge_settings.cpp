// Merges a file of settings, name by name. Git edits the original, so that its comments and order stay.
#include <algorithm>

#include "common/error.hpp"
#include "common/git/git_settings.hpp"
#include "run/workspace/git_program.hpp"
#include "run/workspace/merge.hpp"

namespace postern::workspace {
namespace {

constexpr std::size_t kMaxChangedSettings = 1000;

using SettingsByName = std::map<std::string, std::vector<neutral::GitSetting>>;

SettingsByName settings_by_name(const fs::path& file) {
  SettingsByName settings;
  for (neutral::GitSetting& setting : neutral::parse_git_config(read_plain(file).value_or(File()).content))
    settings[setting.name()].push_back(std::move(setting));
  return settings;
}

bool are_same(const std::vector<neutral::GitSetting>& some, const std::vector<neutral::GitSetting>& others) {
  return std::ranges::equal(some, others, {}, &neutral::GitSetting::value, &neutral::GitSetting::value);
}

// Taking a setting away can also arm a repository, as with `core.hooksPath = /dev/null`.
bool may_change(const std::vector<neutral::GitSetting>& before,
                const std::vector<neutral::GitSetting>& after) {
  const auto may_go = [](const neutral::GitSetting& setting) {
    return neutral::is_harmless(setting) || setting.section == "branch";
  };
  // `core.bare` would part the repository from its work tree.
  const auto may_come = [](const neutral::GitSetting& setting) {
    return neutral::is_harmless(setting) && setting.name() != "core.bare";
  };
  return std::ranges::all_of(before, may_go) && std::ranges::all_of(after, may_come);
}

// Could changing it alter where the user's next push goes, or what that sends?
bool redirects_push(const neutral::GitSetting& setting) {
  const std::string& key = setting.key;
  if (setting.section == "branch" && key == "remote")
    return setting.value != "origin" && setting.value != ".";
  if (setting.section == "remote") return key == "url" || key == "mirror" || key.starts_with("push");
  return key == "pushremote" || setting.name() == "push.default";
}

}  // namespace

std::vector<std::string> merge_settings(const Sides& sides, const std::string& name, Report& report) {
  const fs::path file = sides.original / name;
  if (type_of(file) == fs::file_type::symlink) throw Error("the original is a link");
  SettingsByName base = settings_by_name(sides.base / name);
  SettingsByName inside = settings_by_name(sides.copy / name);
  SettingsByName outside = settings_by_name(file);
  for (const auto& [key, unused] : base) inside[key];
  std::erase_if(inside, [&](const auto& each) {
    return are_same(each.second, base[each.first]) || are_same(each.second, outside[each.first]);
  });
  if (inside.size() > kMaxChangedSettings) throw Error("it has over {} changes", kMaxChangedSettings);

  std::vector<std::string> left_out;
  for (const auto& [key, wanted] : inside) {
    const std::vector<neutral::GitSetting>& before = base[key];
    if (!may_change(before, wanted) || !are_same(before, outside[key])) {
      left_out.push_back(key);
      continue;
    }
    if (wanted.empty()) run_git(sides.original, {"config", "--file", file, "--unset-all", "--", key});
    for (const neutral::GitSetting& setting : wanted) {
      run_git(sides.original,
              {"config", "--file", file, &setting == wanted.data() ? "--replace-all" : "--add", "--", key,
               setting.value.value_or("true")});
    }
    if (!wanted.empty() && redirects_push(wanted.back()))
      report.kept.push_back(fmt::format("the sandbox set {} in {}", key, file.native()));
  }
  return left_out;
}

}  // namespace postern::workspace
