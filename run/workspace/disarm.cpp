#include "run/workspace/disarm.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "common/error.hpp"
#include "common/git/git_settings.hpp"
#include "run/workspace/git_files.hpp"
#include "run/workspace/git_layout.hpp"
#include "run/workspace/git_program.hpp"

namespace postern::workspace {
namespace {

std::string aside_suffix() {
  return fmt::format(".disarmed-{:08x}", std::random_device()());
}

bool has_part(const fs::path& path, std::string_view name) {
  return std::ranges::any_of(path, [&](const fs::path& part) { return Entry{part}.is_named(name); });
}

// Is every file in `path` also in `trusted`, with the same content?
bool is_copy_of(const fs::path& path, const fs::path& trusted) {
  if (const auto entries = list_plain(path)) {
    return std::ranges::all_of(
        *entries, [&](const Entry& entry) { return is_copy_of(path / entry.name, trusted / entry.name); });
  }
  const std::optional<File> file = read_plain(path);
  return file && type_of(trusted) == fs::file_type::regular &&
         file->content == read_start(trusted, kMaxFileBytes);
}

void copy_objects(const fs::path& from, const fs::path& to) {
  walk(from / "objects", Closed::skip, [&](const fs::path& folder, const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      const std::string name = (folder / entry.name).lexically_relative(from);
      if (!is_object_file(name) || is_there(to / name)) continue;
      make_folders((to / name).parent_path());
      fs::copy_file(from / name, to / name);
    }
  });
}

}  // namespace

fs::path Disarmer::final_place(const fs::path& path) const {
  for (const auto& [source, target] : arrivals_) {
    if (is_within(path, source)) return rebase(path, source, target);
  }
  return path;
}

fs::path Disarmer::present_place(const fs::path& path) const {
  for (const auto& [source, target] : arrivals_) {
    if (is_within(path, target) && is_there(source)) return rebase(path, target, source);
  }
  return path;
}

// Was it there at the start, and out of the sandbox's reach since?
bool Disarmer::is_old(const fs::path& git_folder) const {
  const auto stamp = plan_.read_only.find(git_folder);
  if (stamp != plan_.read_only.end() && (stamp->second == stamp_of(git_folder) || !is_callers(git_folder)))
    return true;
  if (!is_there(git_folder / kStoreName)) return false;
  // It may have been moved outside, with its store.
  return std::ranges::any_of(plan_.repositories, [&](const Repository& repository) {
    const fs::path token = repository.store() / plan_.token;
    return is_there(rebase(token, repository.path, git_folder)) &&
           (git_folder == repository.path || !is_there(token));
  });
}

void Disarmer::visit(const fs::path& folder, std::vector<Entry>& entries) {
  const fs::path place = final_place(folder);
  if (is_git_folder(folder, entries)) {
    if (is_old(folder)) return entries.clear();
    git_folders_.insert(place);
  }
  fs::path git_folder = git_folders_.empty() ? "/" : place;
  while (git_folder != "/" && !git_folders_.contains(git_folder)) git_folder = git_folder.parent_path();
  // A bare repository may have work trees inside it.
  const bool is_gits =
      git_folder == place ||
      (git_folder != "/" && is_gits_own_folder(place.lexically_relative(git_folder).begin()->native()));
  for (Entry& entry : entries) {
    if (is_gits) attempt(place / entry.name, [&] { disarm_entry(git_folder, place, entry); });
    if (entry.is_named(".git") && !is_old(folder / entry.name)) work_trees_.insert(place);
  }
}

void Disarmer::disarm_entry(const fs::path& git_folder, const fs::path& folder, Entry& entry) {
  const fs::path path = folder / entry.name;
  const fs::path present = present_place(path);
  if (!entry.is_folder() && entry.type != fs::file_type::regular) {
    // Git writes through links, so one can turn a commit message into settings.
    std::error_code none;
    const fs::path target = fs::read_symlink(present, none);
    grant_owner(present.parent_path(), S_IRWXU);
    remove_plain(present);
    report_.disarmed.push_back(fmt::format("{} was removed: it was {}", path.native(),
                                           none ? "a pipe or a socket" : "a link to " + target.native()));
  } else if (folder == git_folder &&
             (entry.is_named("hooks") || entry.is_named("remotes") || entry.is_named("branches"))) {
    const auto inside = list_plain(present);
    const auto is_sample = [&](const Entry& each) {
      return entry.is_named("hooks") && each.name.ends_with(".sample");
    };
    if (!inside || !std::ranges::all_of(*inside, is_sample))
      entry.name =
          set_aside(path, entry.is_named("hooks") ? "it held hooks" : "it held remotes in git's old format");
  } else if (!entry.is_folder() && (folder == git_folder || folder.parent_path() == git_folder)) {
    const std::string name = path.lexically_relative(git_folder);
    if (const Role role = role_of(name); role == Role::ref || role == Role::log || role == Role::index)
      return;
    grant_owner(present, S_IRUSR);
    const File file = read_plain(present).value_or(File());
    const std::optional<std::string> content = safe_content(name, file.content);
    if (!content) throw Error("it could run a command");
    rewrite(path, file, *content, "it held `exec` lines");
  }
}

// Empty if a link could make git go elsewhere than the names say.
fs::path Disarmer::resolve(const fs::path& from, const fs::path& named) const {
  fs::path at = named.is_absolute() ? "/" : from;
  for (const fs::path& name : named.relative_path()) {
    if (name.empty() || name == ".") continue;
    at = name == ".." ? at.parent_path() : at / name;
    // A folder between the store and an arrival is made when that moves.
    const bool is_on_the_way = std::ranges::any_of(
        arrivals_, [&](const Cover& arrival) { return is_within(arrival.target, at) && !is_there(at); });
    if (!is_on_the_way && type_of(present_place(at)) != fs::file_type::directory) return {};
  }
  return named.empty() ? named : at;
}

bool Disarmer::is_safe_target(const fs::path& git_folder) const {
  if (git_folder.empty()) return false;
  if (git_folders_.contains(git_folder)) {
    // If git can track the folder, a checkout would arm it again.
    if (has_part(git_folder, ".git") || plan_.repository_holding(git_folder) != nullptr) return true;
    for (fs::path above = git_folder.parent_path(); above != "/"; above = above.parent_path()) {
      if (is_there(present_place(above / ".git"))) return false;
    }
    return true;
  }
  const Repository* repository = plan_.repository_holding(git_folder);
  return repository != nullptr && is_old(repository->path) &&
         !is_within(git_folder, repository->path / kStoreName) && is_git_folder(git_folder);
}

void Disarmer::check_pointers() {
  for (const fs::path& folder : git_folders_) {
    for (const char* name : {"config", "config.worktree"})
      attempt(folder / name, [&] { check_settings(folder, name); });
    attempt(folder / "objects/info/alternates", [&] { fix_alternates(folder); });
    attempt(folder / "commondir", [&] {
      const fs::path present = present_place(folder / "commondir");
      if (!is_there(present)) return;
      const fs::path named = read_pointer(present);
      if (!is_safe_target(resolve(folder, named))) throw Error("it led to {}", named.native());
      const File file = read_plain(present).value_or(File());
      rewrite(folder / "commondir", file, file.content, "");
    });
  }
  for (const fs::path& work_tree : work_trees_)
    attempt(work_tree / ".git", [&] { check_work_tree(work_tree); });
}

void Disarmer::check_work_tree(const fs::path& work_tree) {
  const fs::path dot_git = work_tree / ".git";
  const fs::path present = present_place(dot_git);
  const fs::file_type type = type_of(present);
  fs::path git_folder = dot_git;
  if (type == fs::file_type::not_found) return;
  if (type != fs::file_type::directory) {
    const fs::path named =
        type == fs::file_type::symlink ? fs::read_symlink(present) : read_pointer(present, "gitdir: ");
    git_folder = resolve(work_tree, named);
    if (!is_safe_target(git_folder)) throw Error("it led to {}", named.native());
    if (const std::optional<File> file = read_plain(present)) rewrite(dot_git, *file, file->content, "");
  }
  const fs::path common = resolve(git_folder, read_pointer(present_place(git_folder / "commondir")));
  for (const RelativeHooks& hooks : plan_.relative_hooks) {
    if (!hooks.repository.empty() && !is_within(git_folder, hooks.repository) &&
        !is_within(common, hooks.repository))
      continue;
    const auto is_trusted = [&](const RelativeHooks& known) {
      return known.path == hooks.path && !known.work_tree.empty() &&
             is_copy_of(present_place(work_tree / hooks.path), real_path(known.work_tree / known.path));
    };
    // The hooks themselves, or the first link on the way to them.
    fs::path path = (work_tree / hooks.path / ".").lexically_normal().parent_path();
    while (!is_there(present_place(path))) path = path.parent_path();
    const bool leads_on = type_of(present_place(path)) == fs::file_type::symlink ||
                          is_there(present_place(work_tree / hooks.path));
    if (leads_on && plan_.is_writable(path) && std::ranges::none_of(plan_.relative_hooks, is_trusted))
      set_aside(path, "git's settings name it as hooks");
  }
}

void Disarmer::check_settings(const fs::path& git_folder, const std::string& name) {
  grant_owner(present_place(git_folder / name), S_IRUSR);
  const std::optional<File> file = read_plain(present_place(git_folder / name));
  if (!file) return;
  std::vector<neutral::GitSetting> settings = neutral::parse_git_config(file->content);
  std::vector<std::string> dropped;
  std::erase_if(settings, [&](const neutral::GitSetting& setting) {
    // A checkout writes there, so it must be a work tree whose `.git` leads back.
    const fs::path tree =
        setting.name() == "core.worktree" ? resolve(git_folder, setting.value.value_or("")) : "";
    const bool stays =
        tree.empty()
            ? neutral::is_harmless(setting)
            : !has_part(tree, ".git") && tree.native().find_first_of("\t\r") == std::string::npos &&
                  resolve(tree, read_pointer(present_place(tree / ".git"), "gitdir: ")) == git_folder;
    if (!stays) dropped.push_back(setting.name());
    return !stays;
  });
  rewrite(git_folder / name, *file, dropped.empty() ? file->content : neutral::format_git_config(settings),
          "it set " + some_of(dropped));
}

// A clone or a copy of a private copy borrows the objects that the sandbox saw there. Without postern it
// would have had them itself, so it gets them now.
void Disarmer::fix_alternates(const fs::path& git_folder) {
  const fs::path path = git_folder / "objects/info/alternates";
  const std::optional<File> file = read_plain(present_place(path));
  if (!file) return;
  std::string content;
  for (const fs::path line : split(file->content, "\n")) {
    const fs::path lender = line.parent_path().parent_path();
    const Repository* repository = plan_.repository_holding(lender);
    const auto is_lender = [&](const std::string& part) { return below(repository->path, part) == lender; };
    if (line != lender / kStoreName / "objects" || repository == nullptr ||
        std::ranges::none_of(repository->parts, is_lender)) {
      content += line.native() + '\n';
      continue;
    }
    copy_objects(lender, present_place(git_folder));
    if (is_there(lender / "objects/info/alternates")) content += (lender / "objects\n").native();
  }
  rewrite(path, *file, content, "");
}

void Disarmer::check_indexes() {
  for (const fs::path& folder : git_folders_) {
    const fs::path index = folder / "index";
    if (type_of(index) != fs::file_type::regular) continue;
    attempt(index, [&] {
      require_valid_paths(list_index(folder, index));
      if (fs::hard_link_count(index) > 1) throw Error("it had a second name");
    });
  }
}

std::string Disarmer::set_aside(const fs::path& path, std::string_view why) {
  const fs::path present = present_place(path);
  std::string name = path.filename().native() + aside_suffix();
  grant_owner(present.parent_path(), S_IRWXU);
  rename_plain(present, present.parent_path() / name);
  report_.disarmed.push_back(fmt::format("{} is now {}: {}", path.native(), name, why));
  return name;
}

// Also if only to part it from a second name, through which the next sandbox could write it.
void Disarmer::rewrite(const fs::path& path, const File& file, const std::string& content,
                       std::string_view why) {
  const fs::path present = present_place(path);
  if (content == file.content && fs::hard_link_count(present) == 1) return;
  grant_owner(present.parent_path(), S_IRWXU);
  const fs::path draft = present.native() + aside_suffix();
  create_file(draft, {content, file.mode});
  if (content != file.content && !why.empty()) set_aside(path, why);
  rename_plain(draft, present);
}

// What cannot be judged is set aside.
void Disarmer::attempt(const fs::path& path, const std::function<void()>& step) {
  try {
    try {
      step();
    } catch (const std::runtime_error& error) {
      set_aside(path, error.what());
    }
  } catch (const std::runtime_error& error) {
    report_.failures.push_back(
        fmt::format("do not use git near {}, which is not disarmed: {}", path.native(), error.what()));
  }
}

}  // namespace postern::workspace
