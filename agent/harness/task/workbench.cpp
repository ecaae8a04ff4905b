#include "agent/harness/task/workbench.hpp"

#include <algorithm>

#include "agent/harness/driver/scripts.hpp"
#include "agent/harness/task/tar_writer.hpp"
#include "agent/policy/words.hpp"

namespace postern::harness {
namespace {

// As git-fast-import takes any path.
std::string c_quoted(std::string_view path) {
  std::string quoted = "\"";
  for (const char c : path) quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  return quoted + '"';
}

std::string import_commit(std::string_view name, const std::vector<Change>& changes,
                          const TreeFile* Change::* side) {
  std::string stream = fmt::format("commit refs/sides/{}\ncommitter postern <> 0 +0000\ndata 0\n", name);
  for (const Change& change : changes) {
    const TreeFile* file = change.*side;
    if (file == nullptr) continue;
    stream += fmt::format("M {:o} inline {}\ndata {}\n", static_cast<std::uint32_t>(file->mode),
                          c_quoted(change.path), file->size);
    stream.append(file->content()).append("\n");
  }
  return stream + "\n";
}

bool is_git_repository(const fs::path& folder) {
  return fs::exists(fs::symlink_status(folder / ".git")) ||
         (fs::is_regular_file(folder / "HEAD") && fs::is_directory(folder / "objects"));
}

}  // namespace

std::vector<std::string> fetch_command(const std::string& source, const Repository& repository) {
  constexpr const char* kFetch = R"(
    set -e
    export GIT_TERMINAL_PROMPT=0 GIT_LFS_SKIP_SMUDGE=1
    git init -q --template= .
    git -c gc.auto=0 -c maintenance.auto=false fetch -q --no-tags ${3:+"--depth=$3"} -- "$1" "$2"
    git checkout -q --detach FETCH_HEAD
    rm .git/FETCH_HEAD
    [ -z "$4" ] || git remote add origin "$4"
    git rev-parse HEAD)";
  return script(kFetch, {source, repository.ref,
                         repository.depth == 0 ? "" : std::to_string(repository.depth), repository.url});
}

Workbench::Workbench(const std::string& program, std::chrono::seconds lifetime,
                     std::chrono::seconds step_limit)
    : driver_(make_local_driver({.program = program})), step_limit_(step_limit) {
  driver_->start({.tier = Tier::l1, .lifetime = lifetime});
  folder_ = driver_->workspace();
  make_directory(checkout(), 0755);
  // The user's checkout is only served by git-upload-pack, which is made for repositories of others.
  replace_file(folder_ / ".gitconfig", "[safe]\ndirectory = *\n", 0600);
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

std::string Workbench::copy_in(const Repository& repository) {
  const fs::path source = fs::canonical(repository.path);
  if (is_git_repository(source)) {
    return std::string(trim(git({.command = fetch_command(source, repository), .directory = checkout()},
                                fmt::format("take {} from {}", repository.ref, source.native()))));
  }
  if (repository.ref != "HEAD") throw Error("{} is no git repository, so it has no ref", source.native());
  if (is_within(fs::canonical(folder_), source))
    throw Error("{} holds the folder for temporary files: name the repository itself", source.native());
  TarWriter from(source);
  TreeWriter to(checkout());
  TarReader reader(to);
  for (std::string piece; !(piece = from.next()).empty();) reader.take(piece);
  return "";
}

std::set<std::string> Workbench::ignored(const Tree& tree, const std::vector<std::string>& paths) {
  make_directory(folder_ / "rules", 0755);
  TreeWriter rules(folder_ / "rules");
  bool has_rules = false;
  for (const auto& [path, file] : tree) {
    const bool in_git = ("/" + to_lower(path)).find("/.git/") != std::string::npos;
    if (fs::path(path).filename() != ".gitignore" || file.mode == TreeFile::Mode::link || in_git) continue;
    rules.put(path, file);
    has_rules = true;
  }
  if (!has_rules || paths.empty()) return {};
  // The dot keeps a name from being read as pathspec magic.
  std::string asked;
  for (const std::string& path : paths) asked.append("./").append(path).append(1, '\0');
  constexpr const char* kCheck =
      "git init -q --template= . && { git check-ignore --no-index --stdin -z || [ $? = 1 ]; }";
  const std::string answer =
      git({.command = script(kCheck), .directory = "rules", .input = std::move(asked)}, "apply .gitignore");
  std::set<std::string> found;
  for (const std::string_view path : split(answer, {"\0", 1})) found.emplace(path.substr(2));
  return found;
}

std::string Workbench::patch(const std::vector<Change>& changes) {
  if (changes.empty()) return "";
  constexpr const char* kDiff = R"(
    git init -q --bare --template= sides && cd sides && git fast-import --quiet --done &&
    git diff-tree -r --patch --binary --no-renames --no-ext-diff --no-textconv refs/sides/before refs/sides/after)";
  return git({.command = script(kDiff),
              .input = import_commit("before", changes, &Change::before) +
                       import_commit("after", changes, &Change::after) + "done\n"},
             "make the patch");
}

}  // namespace postern::harness
