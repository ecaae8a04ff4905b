#include "run/workspace/git_setup.hpp"

#include <pwd.h>

#include <cstdlib>

#include "common/error.hpp"
#include "common/git/git_settings.hpp"
#include "run/workspace/git_layout.hpp"

namespace postern::workspace {
namespace {

constexpr int kMaxIncludeDepth = 10;  // as in git
constexpr std::size_t kMaxSetupFiles = 1000;
constexpr std::size_t kMaxSetupBytes = 1U << 20U;
constexpr const char* kDefaultIgnore = ".config/git/ignore";

using neutral::GitSetting;

std::string read_through_links(const fs::path& file) {
  return read_start(real_path(file), kMaxSetupBytes);
}

std::vector<GitSetting> settings_in(const fs::path& file) try {
  return neutral::parse_git_config(read_through_links(file));
} catch (const Error&) {
  // Git stops at such a file, and so runs nothing.
  return {};
}

fs::path expanded(const std::string& path, const fs::path& home) {
  if (!path.starts_with('~')) return path;
  const std::size_t slash = std::min(path.find('/'), path.size());
  const passwd* other = slash == 1 ? nullptr : ::getpwnam(path.substr(1, slash - 1).c_str());
  return (other != nullptr ? std::string(other->pw_dir) : home.native()) + path.substr(slash);
}

// Empty unless the setting is an include.
fs::path included_by(const GitSetting& setting, const fs::path& file, const fs::path& home) {
  const bool includes =
      setting.key == "path" && (setting.section == "include" || setting.section == "includeif");
  return includes && !setting.value.value_or("").empty() ? file.parent_path() / expanded(*setting.value, home)
                                                         : "";
}

void add_trusted_from(const fs::path& file, const fs::path& home, Trusted& trusted, int depth) {
  if (depth > kMaxIncludeDepth || trusted.files.size() > kMaxSetupFiles || !trusted.files.insert(file).second)
    return;
  for (const GitSetting& setting : settings_in(file)) {
    const std::string name = setting.name();
    const fs::path value = expanded(setting.value.value_or(""), home);
    if (value.empty()) continue;
    if (name == "core.hookspath" || name == "init.templatedir") trusted.hooks.insert(value);
    if (name == "core.fsmonitor" && value.has_parent_path() && value.native().find(' ') == std::string::npos)
      trusted.programs.insert(value);
    if (const fs::path next = included_by(setting, file, home); !next.empty())
      add_trusted_from(next, home, trusted, depth + 1);
  }
}

bool is_for_the_sandbox(const GitSetting& setting) {
  const std::string name = setting.name();
  // Without its filter, git would commit the large files themselves.
  if (name.starts_with("filter.lfs.") || name == "safe.directory") return true;
  if (setting.section == "author" || setting.section == "committer") return true;
  return !setting.subsection && setting.section != "remote" && neutral::is_harmless(setting);
}

// Includes stay includes, of filtered copies, so git itself judges their conditions.
class SetupFilter {
 public:
  SetupFilter(const fs::path& home, UserSetup& setup) : home_(home), setup_(setup) {}

  std::string filtered(const fs::path& file, int depth = 0) {
    std::vector<GitSetting> kept;
    for (GitSetting& setting : settings_in(file)) {
      if (const fs::path next = included_by(setting, file, home_); !next.empty()) {
        if (depth == kMaxIncludeDepth || ++count_ > kMaxSetupFiles) continue;
        const std::string content = filtered(next, depth + 1);
        if (content.empty()) continue;
        setting.value = add(content, "config");
        if (setting.subsection) setting.subsection = with_whole_path(*setting.subsection, file);
      } else if (setting.name() == "core.excludesfile") {
        const fs::path ignore = expanded(setting.value.value_or(""), home_);
        if (ignore.is_absolute()) setting.value = add(read_ignore(ignore), "ignore");
      } else if (!is_for_the_sandbox(setting)) {
        continue;
      }
      kept.push_back(std::move(setting));
    }
    return neutral::format_git_config(kept);
  }

  // It is trusted, or a sandbox could link it to any file, for the next run to show.
  std::string read_ignore(const fs::path& file) {
    setup_.trusted.files.insert(file);
    return read_through_links(file);
  }

 private:
  std::string add(const std::string& content, std::string_view kind) {
    const std::string name = fmt::format(".gitconfig.d/{}.{}", setup_.home_files.size(), kind);
    setup_.home_files[name] = content;
    return "~/" + name;
  }

  std::string with_whole_path(std::string condition, const fs::path& file) const {
    const std::size_t start = condition.find(':') + 1;
    if (!condition.starts_with("gitdir")) return condition;
    if (condition.substr(start, 2) == "~/") return condition.replace(start, 1, home_);
    if (condition.substr(start, 2) == "./") return condition.replace(start, 1, real_path(file).parent_path());
    return condition;
  }

  const fs::path& home_;
  UserSetup& setup_;
  std::size_t count_ = 0;
};

fs::path variable_or(const char* name, const fs::path& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && value[0] == '/' ? value : otherwise;
}

}  // namespace

void add_trusted(const fs::path& settings_file, const fs::path& home, Trusted& trusted) {
  add_trusted_from(settings_file, home, trusted, 0);
}

UserSetup read_user_setup(const fs::path& home) {
  UserSetup setup;
  SetupFilter filter(home, setup);
  const fs::path folder = variable_or("XDG_CONFIG_HOME", home / ".config") / "git";
  add_trusted("/etc/gitconfig", home, setup.trusted);
  std::string settings;
  for (const fs::path& file : {folder / "config", variable_or("GIT_CONFIG_GLOBAL", home / ".gitconfig")}) {
    add_trusted(file, home, setup.trusted);
    settings += filter.filtered(file);
  }
  if (!settings.empty()) setup.home_files[".gitconfig"] = settings;
  if (const std::string ignore = filter.read_ignore(folder / "ignore"); !ignore.empty())
    setup.home_files[kDefaultIgnore] = ignore;
  return setup;
}

void ignore_also(HomeFiles& files, const fs::path& path) {
  std::string pattern = "\n/";
  for (const char byte : path.native()) {
    if (std::string_view("\\*?[ ").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte == '\n' ? '?' : byte;
  }
  files.try_emplace(kDefaultIgnore);
  for (auto& [name, content] : files) {
    if (name.ends_with("ignore")) content += pattern + '\n';
  }
}

}  // namespace postern::workspace
