#include "sdk/neutralize/git_folder.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "common/error.hpp"
#include "common/git/git_settings.hpp"
#include "sdk/neutralize/git_logins.hpp"

namespace postern::neutral {
namespace {

constexpr std::size_t kLargestConfig = 1U << 20U;
constexpr std::size_t kMaxLogBytes = 256U << 20U;
constexpr std::size_t kBinaryProbeBytes = 8000;  // as git tells text from other files
constexpr std::size_t kMinObjectNameLength = 40;
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

bool may_be_head(const Cursor& folder, const Entry& entry) {
  if (entry.folded != U"head" || entry.kind == Kind::folder) return false;
  if (entry.kind != Kind::file) return true;
  try {
    const std::string start = folder.read(entry.name, kMinObjectNameLength);
    return start.starts_with("ref:") ||
           (start.size() == kMinObjectNameLength && start.find_first_not_of(kHexDigits) == start.npos);
  } catch (const Error&) {
    return true;
  }
}

// Would git take it for a repository's own folder? This errs towards yes.
bool is_git_folder(const Cursor& folder, const std::vector<Entry>& entries) {
  const auto has = [&](std::u32string_view name) {
    return std::ranges::any_of(entries, [&](const Entry& entry) { return entry.folded == name; });
  };
  return (has(U"commondir") || (has(U"objects") && has(U"refs"))) &&
         std::ranges::any_of(entries, [&](const Entry& entry) { return may_be_head(folder, entry); });
}

// The walk will disarm such a folder, or has done so.
bool leads_to_git_folder(const Cursor& from, std::string_view path) {
  const std::optional<Cursor> target = from.find_folder(path);
  return target && is_git_folder(*target, target->list());
}

// A checkout into a repository's own folder would write its hooks and settings anew.
bool leads_to_work_tree(const Cursor& from, std::string_view path) {
  // Versions of git differ on whether a tab in a value becomes a space.
  if (path.find_first_of("\t\r") != path.npos) return false;
  std::optional<Cursor> target = from.find_folder(path);
  if (!target) return false;
  for (; !is_git_folder(*target, target->list()); target->leave()) {
    if (target->is_at_top()) return true;
  }
  return false;
}

// For `.git` and `commondir`, which name another folder to take hooks and settings from.
std::optional<Remedy> judge_pointer(const Cursor& folder, const Entry& entry, std::string_view prefix) {
  std::string path;
  if (entry.kind == Kind::link) {
    path = folder.read_link(entry.name);
  } else if (entry.kind == Kind::file) {
    path = folder.read(entry.name, PATH_MAX);
    if (path.size() == PATH_MAX || !path.starts_with(prefix)) return removal("a pointer that is malformed");
    path.erase(0, prefix.size());
    path.erase(path.find_last_not_of("\r\n") + 1);
  }
  if (leads_to_git_folder(folder, path)) return std::nullopt;
  return removal(fmt::format("a pointer to \"{}\", which is no repository in the tree", path));
}

// A subsection may be a URL with a login in it.
std::string name_to_show(GitSetting setting) {
  if (setting.subsection) drop_login(*setting.subsection);
  if (const std::size_t at = setting.subsection.value_or("").rfind('@'); at != std::string::npos) {
    setting.subsection->replace(0, at, "...");
  }
  return setting.name();
}

bool drop_logins_of(GitSetting& setting) {
  const bool in_name = setting.subsection && drop_login(*setting.subsection);
  const auto drop = setting.key == "description" ? drop_logins_in_text : drop_login;
  return (setting.value && drop(*setting.value)) || in_name;
}

std::optional<Remedy> judge_config(const Cursor& folder, const Entry& entry) {
  std::string text = folder.read_whole(entry.name, kLargestConfig);
  std::vector<GitSetting> kept;
  std::set<std::string> dropped;
  std::vector<GitSetting> settings = parse_git_config(text);
  const auto count = [&](std::string_view name) {
    return std::ranges::count(settings, name, &GitSetting::name);
  };
  // With this extension, linked worktrees read core.worktree too, each from a folder of its own.
  const bool has_one_work_tree = count("core.worktree") == 1 && count("extensions.worktreeconfig") == 0;
  for (GitSetting& setting : settings) {
    const bool had_login = drop_logins_of(setting);
    if (setting.name() == "core.worktree"
            ? has_one_work_tree && leads_to_work_tree(folder, setting.value.value_or(""))
            : is_harmless(setting)) {
      if (had_login) dropped.insert("the login in " + name_to_show(setting));
      kept.push_back(std::move(setting));
    } else {
      dropped.insert("the setting " + name_to_show(setting));
    }
  }
  if (dropped.empty() && drop_logins_in_text(text)) dropped.insert("a login in a comment");
  if (dropped.empty()) return std::nullopt;
  return Remedy{{dropped.begin(), dropped.end()}, format_git_config(kept)};
}

// Git, its extensions and editors copy a URL into reflogs, FETCH_HEAD, messages, error logs and backups.
std::optional<Remedy> judge_text(const Cursor& folder, const Entry& entry) {
  if (folder.read(entry.name, kBinaryProbeBytes).find('\0') != std::string::npos) return std::nullopt;
  std::string text = folder.read_whole(entry.name, kMaxLogBytes);
  if (!drop_logins_in_text(text)) return std::nullopt;
  return Remedy{{"a login in a URL"}, std::move(text)};
}

bool is_linked_head(const Cursor& folder, const Entry& entry) {
  if (entry.name != "HEAD") return false;
  const std::string target = folder.read_link(entry.name);
  return target.starts_with("refs/") && target.find("..") == target.npos;
}

}  // namespace

GitZone zone_on_entering(const Cursor& folder, GitZone zone, const std::vector<Entry>& entries) {
  // These are emptied, whatever they pose as.
  if (zone == GitZone::hooks || zone == GitZone::old_remotes) return zone;
  return is_git_folder(folder, entries) ? GitZone::top : zone;
}

GitZone zone_below(GitZone zone, const Entry& folder) {
  if (folder.folded == U".git") return GitZone::top;
  // Git LFS and git-annex have `objects` of their own.
  if ((zone == GitZone::top || zone == GitZone::other) && folder.folded == U"objects")
    return GitZone::content;
  if (zone != GitZone::top) return zone;
  if (folder.folded == U"rr-cache" || folder.folded == U"rebase-apply" || folder.folded == U"lost-found")
    return GitZone::content;
  if (folder.folded == U"logs") return GitZone::logs;
  if (folder.folded == U"hooks") return GitZone::hooks;
  if (folder.folded == U"remotes" || folder.folded == U"branches") return GitZone::old_remotes;
  return folder.folded == U"refs" ? GitZone::refs : GitZone::other;
}

std::optional<Remedy> judge_for_git(const Cursor& folder, GitZone zone, const Entry& entry) {
  const std::u32string& name = entry.folded;
  if (zone == GitZone::hooks) {
    if (entry.kind == Kind::file && entry.name.ends_with(".sample")) return std::nullopt;
    return removal("a hook");
  }
  if (zone == GitZone::old_remotes) return removal("a remote in git's old format");
  if (name == U".git" && entry.kind != Kind::folder) return judge_pointer(folder, entry, "gitdir: ");
  if (zone == GitZone::none) return std::nullopt;
  // Git writes through links, so even one that stays in the tree can turn a commit message into settings.
  if (entry.kind == Kind::link && !(zone == GitZone::top && is_linked_head(folder, entry))) {
    return removal(fmt::format("a link to \"{}\"", folder.read_link(entry.name)));
  }
  if (entry.kind == Kind::special) return removal("a pipe, socket or device");
  const bool is_top = zone == GitZone::top;
  if (is_top && (name == U"rebase-merge" || name == U"sequencer"))
    return removal("an unfinished operation, which can hold commands");
  if (entry.kind != Kind::file) return std::nullopt;
  if (is_top && name == U"commondir") return judge_pointer(folder, entry, "");
  if (is_top && (name == U"config" || name == U"config.worktree")) return judge_config(folder, entry);
  if (zone == GitZone::refs || (zone == GitZone::content && name != U"http-alternates")) return std::nullopt;
  return judge_text(folder, entry);
}

bool is_git_reference(const Cursor& folder, GitZone zone, const Entry& entry) {
  if (zone != GitZone::refs || entry.folded.starts_with('.')) return false;
  if (entry.kind != Kind::file) return entry.kind == Kind::folder;
  const std::string text = folder.read(entry.name, 2 * kMinObjectNameLength);
  const std::size_t digits = text.find_first_not_of(kHexDigits);
  return (digits == kMinObjectNameLength || digits == 64) && text.substr(digits) == "\n";
}

}  // namespace postern::neutral
