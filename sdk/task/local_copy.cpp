#include "sdk/task/local_copy.hpp"

#include <algorithm>

#include "common/words.hpp"
#include "sdk/driver/scripts.hpp"
#include "sdk/task/tar_writer.hpp"

namespace postern::harness {
namespace {

bool is_git_repository(const fs::path& folder) {
  std::error_code error;
  return fs::exists(fs::symlink_status(folder / ".git", error)) ||
         (fs::is_regular_file(folder / "HEAD", error) && fs::is_directory(folder / "objects", error));
}

std::optional<fs::path> repository_around(fs::path folder) {
  for (; !is_git_repository(folder); folder = folder.parent_path()) {
    if (!folder.has_relative_path()) return std::nullopt;
  }
  return folder;
}

class LocalCopy {
 public:
  LocalCopy(const Task& task, Workbench& bench, TaskReport& report)
      : task_(task), bench_(bench), report_(report), source_(fs::canonical(task.repository->path)) {}

  void run() {
    const std::optional<fs::path> top = repository_around(source_);
    if (!top) return copy_plain_folder();
    const fs::path whole = bench_.new_folder();
    const Fetched fetched = fetch(*top, *task_.repository, whole);
    report_.commit = fetched.commit;
    if (*top != source_) report_.folder = source_.lexically_relative(*top).native() + '/';
    const fs::path wanted = rebase(source_, *top, whole);
    if (std::error_code error; fs::canonical(wanted, error) != wanted || !fs::is_directory(wanted) ||
                               lies_in(report_.folder, ".git") ||
                               fetched.submodules.contains(source_.lexically_relative(*top))) {
      throw Error(
          "{} is within the repository {}, but is no folder of {}: commit it, or make it a repository",
          source_.native(), top->native(), task_.repository->ref);
    }
    fs::rename(wanted, bench_.checkout());
    for (fs::path above = wanted; above != whole;) {
      above = above.parent_path();
      if (fs::is_regular_file(fs::symlink_status(above / ".gitignore")))
        bench_.add_ignore_rules((above / ".gitignore").lexically_relative(whole),
                                describe_file(above / ".gitignore"));
    }
    for (const auto& [path, commit] : fetched.submodules) {
      if (path.starts_with(report_.folder)) copy_inner_repository(path.substr(report_.folder.size()), commit);
    }
  }

 private:
  Fetched fetch(const fs::path& from, const Repository& repository, const fs::path& to) {
    return Fetched::parse(
        bench_.git({.command = fetch_command(from, repository), .directory = to},
                   fmt::format("take {} from {}", repository.ref, printable(from.native()))));
  }

  // Its files come without a .git, so that they are judged as any others are.
  void copy_inner_repository(const std::string& path, const std::string& ref) {
    if (!is_git_repository(source_ / path))
      return report_.not_copied.push_back({path, "it is a submodule that is not checked out"});
    const fs::path draft = bench_.new_folder();
    Fetched fetched;
    try {
      fetched = fetch(source_ / path, {.ref = ref}, draft);
    } catch (const Error& error) {
      return report_.not_copied.push_back({path, error.what()});
    }
    remove_tree(draft / ".git");
    fs::rename(draft, bench_.checkout() / path);
    for (const auto& [below, commit] : fetched.submodules) copy_inner_repository(path + '/' + below, commit);
  }

  // The files that no .gitignore names, and the folders above them. Git lists an inner repository as a
  // folder.
  std::set<std::string, std::less<>> unignored_paths() {
    constexpr const char* kList = R"(git init -q --template= . && export GIT_DIR="$PWD/.git" && cd "$1" &&
      git --work-tree=. ls-files -z --others --exclude-per-directory=.gitignore)";
    const std::string listed = bench_.git(
        {.command = script(kList, {source_}), .directory = bench_.new_folder()}, "list " + source_.native());
    std::set<std::string, std::less<>> paths;
    for (std::string_view path : split(listed, {"\0", 1})) {
      while (paths.emplace(path).second) path = path.substr(0, path.rfind('/'));
    }
    return paths;
  }

  bool is_hidden(const fs::path& path) const {
    const auto is_it = [&](const std::string& other) {
      std::error_code error;
      return fs::equivalent(path, other, error);
    };
    return std::ranges::any_of(task_.sandbox.hidden, is_it) ||
           std::ranges::any_of(task_.sandbox.secrets, [&](const auto& secret) {
             return secret.second.kind == SecretSource::Kind::file && is_it(secret.second.text);
           });
  }

  void copy_plain_folder() {
    if (task_.repository->ref != "HEAD")
      throw Error("{} is no git repository, so it has no ref", source_.native());
    if (is_within(bench_.checkout(), source_))
      throw Error("{} holds the folder for temporary files: name the repository itself", source_.native());
    const auto unignored = unignored_paths();
    std::vector<std::string> repositories;
    TarWriter from(source_, [&](const std::string& path) {
      const fs::path entry = source_ / path;
      std::error_code error;
      const bool is_folder = fs::is_directory(fs::symlink_status(entry));
      if (is_hidden(entry)) {
        report_.not_copied.push_back({path, "it is a secret"});
      } else if (!unignored.contains(path) && !(is_folder && fs::is_empty(entry, error))) {
        report_.not_copied.push_back({path, "git ignores it"});
      } else if (is_folder && is_git_repository(entry)) {
        repositories.push_back(path);
      } else {
        return true;
      }
      return false;
    });
    TreeWriter to(bench_.checkout());
    TarReader reader(to);
    for (std::string piece; !(piece = from.next()).empty();) reader.take(piece);
    for (const std::string& path : repositories) copy_inner_repository(path, "HEAD");
  }

  const Task& task_;
  Workbench& bench_;
  TaskReport& report_;
  const fs::path source_;
};

}  // namespace

std::vector<std::string> originals_of(const fs::path& path) {
  const fs::path source = fs::canonical(path);
  const fs::path top = repository_around(source).value_or(source);
  // A linked worktree or a submodule has a .git file that leads to its settings.
  fs::path own = top / ".git";
  std::error_code error;
  if (const std::string text = fs::is_regular_file(own, error) ? read_file(own) : "";
      text.starts_with("gitdir:"))
    own = top / trim(std::string_view(text).substr(7));
  if (fs::is_regular_file(own / "commondir", error)) own /= trim(read_file(own / "commondir"));
  own = fs::canonical(own, error);
  if (error || is_within(own, top) || !is_git_repository(own)) return {top};
  return {top, own};
}

void copy_local_repository(const Task& task, Workbench& bench, TaskReport& report) {
  LocalCopy(task, bench, report).run();
}

}  // namespace postern::harness
