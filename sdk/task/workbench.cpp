#include "sdk/task/workbench.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/json_codec.hpp"
#include "common/words.hpp"
#include "sdk/backends/unconfined/descriptor.hpp"
#include "sdk/driver/lesser_user.hpp"
#include "sdk/driver/scripts.hpp"

namespace postern::harness {
namespace {

// As git-fast-import takes any path.
std::string c_quoted(std::string_view path) {
  std::string quoted = "\"";
  for (const char c : path) quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  return quoted + '"';
}

std::string import_commit(std::string_view name, const std::string& folder,
                          const std::vector<Change>& changes, const TreeFile* Change::* side) {
  std::string stream = fmt::format("commit refs/sides/{}\ncommitter postern <> 0 +0000\ndata 0\n", name);
  for (const Change& change : changes) {
    const TreeFile* file = change.*side;
    if (file == nullptr) continue;
    stream += fmt::format("M {:o} inline {}\ndata {}\n", static_cast<std::uint32_t>(file->mode),
                          c_quoted(folder + change.path), file->size);
    stream.append(file->content()).append("\n");
  }
  return stream + "\n";
}

}  // namespace

std::vector<std::string> fetch_command(const std::string& source, const Repository& repository) {
  // `git apply` undoes these two conversions before it compares, so a patch must be made without them.
  constexpr const char* kFetch = R"(
    set -e
    export GIT_TERMINAL_PROMPT=0 GIT_LFS_SKIP_SMUDGE=1
    git init -q --template= .
    mkdir -p .git/info
    echo '* -ident -working-tree-encoding' >.git/info/attributes
    git -c gc.auto=0 -c maintenance.auto=false fetch -q --no-tags ${3:+"--depth=$3"} -- "$1" "$2"
    git checkout -q --detach FETCH_HEAD
    rm .git/FETCH_HEAD
    [ -z "$4" ] || git remote add origin "$4"
    git rev-parse HEAD
    git ls-files -z --stage)";
  return script(kFetch, {source, repository.ref,
                         repository.depth == 0 ? "" : std::to_string(repository.depth), repository.url});
}

// After the commit's line come entries such as "160000 COMMIT 0\tPATH\0".
Fetched Fetched::parse(std::string_view output) {
  const std::string_view line = output.substr(0, output.find('\n'));
  Fetched fetched{.commit = printable(line.substr(0, 64))};
  for (const std::string_view entry :
       split(output.substr(std::min(output.size(), line.size() + 1)), {"\0", 1})) {
    if (entry.starts_with("160000 "))
      fetched.submodules.emplace(entry.substr(entry.find('\t') + 1), entry.substr(7, 40));
  }
  return fetched;
}

Workbench::Workbench(const std::string& program, std::chrono::seconds lifetime,
                     std::chrono::seconds step_limit, std::optional<uid_t> user)
    : user_(user), step_limit_(step_limit) {
  const auto start = [&](const UnconfinedOptions& options) {
    std::unique_ptr<Driver> driver = make_driver(kUnconfinedBackend, program, encode_json(options));
    driver->start({.tier = Tier::l1, .lifetime = lifetime});
    return driver;
  };
  // Both folders have one parent, so that hand_over() can rename.
  const std::string parent = user ? temporary_folder_for(*user) : "";
  driver_ = start({.parent = parent});
  folder_ = fs::canonical(driver_->workspace());
  if (user) {
    // Root starts it, as the user may be unable to run `program`.
    users_driver_ = start({.parent = parent, .drops_root = true, .user = *user});
    try {
      succeed(*users_driver_,
              {.command = script(R"(exec env -i "PATH=$PATH" git --version)"), .deadline = step_limit},
              fmt::format("run git as user {}", *user));
    } catch (const Error& error) {
      throw Refused(
          fmt::format("{}; a task gives up root, so PATH needs a git that any user can run", error.what()));
    }
  }
  make_directory(checkout(), 0755);
  make_directory(rules(), 0755);
  // The user's checkout is only served by git-upload-pack, which is made for repositories of others.
  replace_file(folder_ / ".gitconfig", "[safe]\ndirectory = *\n", 0600);
}

void Workbench::hand_over() {
  const uid_t user = user_.value();
  const auto give = [&](const fs::path& path) {
    check(::lchown(path.c_str(), user, user), "give away {}", printable(path.native()));
  };
  if (user != 0) {
    for (const fs::path& path : fs::recursive_directory_iterator(folder_.parent_path())) give(path);
    give(folder_.parent_path());
  }
  become_lesser_user(user);
  fs::rename(folder_, users_driver_->workspace());
  driver_ = std::move(users_driver_);
  folder_ = driver_->workspace();
}

std::string Workbench::git(Invocation invocation, std::string_view action) {
  constexpr const char* kAlone = R"(
    home=$1; shift
    exec env -i "PATH=$PATH" "HOME=$home" GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 GIT_NO_LAZY_FETCH=1 \
      GIT_ALLOW_PROTOCOL=file "$@")";
  invocation.command.insert(invocation.command.begin(), folder_);
  invocation.command = script(kAlone, std::move(invocation.command));
  invocation.deadline = step_limit_;
  std::string output;
  invocation.on_output = [&](std::string_view bytes) { output += bytes; };
  succeed(*driver_, invocation, action);
  return output;
}

fs::path Workbench::new_folder() {
  fs::path path = new_path();
  make_directory(path, 0755);
  return path;
}

void Workbench::add_ignore_rules(const std::string& path, const TreeFile& file) {
  const bool in_git = ("/" + to_lower(path)).find("/.git/") != std::string::npos;
  if (file.mode != TreeFile::Mode::link && !in_git) TreeWriter(rules()).put(path, file);
}

std::set<std::string> Workbench::ignored(const std::string& folder, const std::vector<std::string>& paths) {
  if (paths.empty() || fs::is_empty(rules())) return {};
  // The dot keeps a name from being read as pathspec magic.
  std::string asked;
  for (const std::string& path : paths) asked.append("./").append(folder).append(path).append(1, '\0');
  constexpr const char* kCheck =
      "git init -q --template= . && { git check-ignore --no-index --stdin -z || [ $? = 1 ]; }";
  const std::string answer =
      git({.command = script(kCheck), .directory = rules(), .input = std::move(asked)}, "apply .gitignore");
  std::set<std::string> found;
  for (const std::string_view path : split(answer, {"\0", 1})) found.emplace(path.substr(2 + folder.size()));
  return found;
}

std::string Workbench::patch(const std::string& folder, const std::vector<Change>& changes) {
  if (changes.empty()) return "";
  constexpr const char* kDiff = R"(
    git init -q --bare --template= sides && cd sides && git fast-import --quiet --done &&
    git diff-tree -r --patch --binary --no-renames --no-ext-diff --no-textconv refs/sides/before refs/sides/after)";
  return git({.command = script(kDiff),
              .input = import_commit("before", folder, changes, &Change::before) +
                       import_commit("after", folder, changes, &Change::after) + "done\n"},
             "make the patch");
}

}  // namespace postern::harness
