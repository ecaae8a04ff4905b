#include "run/workspace/git_program.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "common/error.hpp"
#include "common/host/process.hpp"
#include "run/workspace/git_files.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern::workspace {
namespace {

constexpr unsigned kGitTimeoutSeconds = 120;

Descriptor file_in_memory(std::string_view content) {
  Descriptor file(check(::memfd_create("git", MFD_CLOEXEC), "make a file in memory"));
  check(write_all(file.get(), content) ? ::lseek(file.get(), 0, SEEK_SET) : -1, "write a file in memory");
  return file;
}

}  // namespace

std::string run_git(const fs::path& git_folder, std::vector<std::string> arguments, std::string_view input,
                    const fs::path& index) {
  const std::string command = arguments.at(0);
  // Git wants a work tree, and must not look at the sandbox's.
  arguments.insert(arguments.begin(), {"git", "-C", "/dev", "--work-tree=/dev", "--git-dir", git_folder, "-c",
                                       "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"});
  // With no protocol, a partial clone fetches nothing.
  std::vector<std::string> variables{"PATH=/usr/local/bin:/usr/bin:/bin",
                                     "GIT_ALLOW_PROTOCOL=", "GIT_CONFIG_NOSYSTEM=1"};
  if (!index.empty()) variables.push_back("GIT_INDEX_FILE=" + index.native());
  const Descriptor given = file_in_memory(input);
  const Descriptor output = file_in_memory("");
  const Descriptor errors = file_in_memory("");

  const pid_t child = check(::fork(), "start git");
  if (child == 0) {
    ::dup2(given.get(), STDIN_FILENO), ::dup2(output.get(), STDOUT_FILENO),
        ::dup2(errors.get(), STDERR_FILENO);
    sigset_t alarm{};
    ::sigaddset(&alarm, SIGALRM);
    ::sigprocmask(SIG_UNBLOCK, &alarm, nullptr);
    ::alarm(kGitTimeoutSeconds);
    std::vector<char*> environment = null_terminated(variables);
    environ = environment.data();
    ::execvp("git", null_terminated(arguments).data());
    write_all(STDERR_FILENO, "git is not in /usr/bin or /usr/local/bin");
    ::_exit(127);
  }
  int status = 0;
  check(TEMP_FAILURE_RETRY(::waitpid(child, &status, 0)), "wait for git");
  if (status == 0) return read_file(path_of(output.get()), kMaxFileBytes);
  const std::string said = read_file(path_of(errors.get()));
  throw Error("git {} failed in {}: {}", command, git_folder.native(), said.substr(0, said.find('\n')));
}

IndexEntries list_index(const fs::path& git_folder, const fs::path& index) {
  IndexEntries entries;
  if (!is_there(index)) return entries;
  const std::string listing = run_git(git_folder, {"ls-files", "--stage", "-z"}, "", index);
  for (const std::string_view line : split(listing, {"\0", 1})) {
    const std::size_t tab = line.find('\t');
    entries[std::string(line.substr(tab + 1))].emplace_back(line.substr(0, tab));
  }
  return entries;
}

void require_valid_paths(const IndexEntries& entries) {
  for (const auto& [path, stages] : entries) {
    if (!is_valid_index_path(path)) throw Error("it holds the path {}", path);
  }
}

}  // namespace postern::workspace
