#include "run/secret_command.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "agent/manager/credentials/secrets.hpp"
#include "common/host/process.hpp"
#include "common/words.hpp"
#include "run/caller.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxOutputBytes = 4 * kMaxSecretBytes;

std::vector<std::string> callers_variables(const WrittenPaths& written) {
  Environment environment = caller_account().environment;
  std::string path;
  for (const fs::path& folder : written.callers_folders())
    path += (path.empty() ? "" : ":") + folder.native();
  environment["PATH"] = path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path;
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

// So no script, link, library or setting there has a say, however the command comes to name it.
void cover(const std::vector<fs::path>& paths) {
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep its mounts to itself");
  for (const fs::path& path : paths) {
    const Descriptor point = workspace::open_plain(path, O_PATH);
    if (!point && errno == ENOENT) continue;
    check(point.get(), "hide {}", path.native());
    const fs::path target = path_of(point.get());
    check(fs::is_directory(target) ? ::mount("postern", target.c_str(), "tmpfs", MS_RDONLY, "mode=0755")
                                   : ::mount("/dev/null", target.c_str(), nullptr, MS_BIND, nullptr),
          "hide {}", path.native());
  }
}

// With their groups, and the right to run setgid programs, which some password managers are.
void become_caller() {
  const CallerAccount& caller = caller_account();
  if (!caller.is_behind_sudo) return;
  check(::initgroups(caller.name.c_str(), caller.gid), "take the groups of {}", caller.name);
  check(::setresgid(caller.gid, caller.gid, caller.gid), "change to group {}", caller.gid);
  check(::setresuid(caller.uid, caller.uid, caller.uid), "change to user {}", caller.uid);
}

[[noreturn]] void execute_shell(const std::string& text, const WrittenPaths& written, int output,
                                bool shows_errors, bool has_terminal) {
  try {
    check(has_terminal ? ::setpgid(0, 0) : ::setsid(), "make a process group");
    if (has_terminal) ::tcsetpgrp(STDIN_FILENO, ::getpid());
    const int nothing = ::open("/dev/null", O_RDWR);
    check(::dup2(output, STDOUT_FILENO) | (has_terminal ? 0 : ::dup2(nothing, STDIN_FILENO)) |
              (shows_errors ? 0 : ::dup2(nothing, STDERR_FILENO)),
          "set up the standard files");
    std::vector<std::string> variables = callers_variables(written);
    if (::geteuid() == 0) cover(written.present());
    check(::chdir("/"), "leave the workspace");
    become_caller();
    check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the command to postern");
    check(::close_range(STDERR_FILENO + 1, ~0U, 0), "close inherited files");
    // No shell would know to continue it.
    ::signal(SIGTSTP, SIG_IGN);
    const sigset_t none{};
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    std::vector<std::string> arguments{"sh", "-c", text};
    check(::execve("/bin/sh", null_terminated(arguments).data(), null_terminated(variables).data()),
          "run /bin/sh");
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, fmt::format("postern: {}\n", error.what()));
  }
  ::_exit(126);
}

std::string describe_failure(int status) {
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  return fmt::format("ended with status {}{}", WEXITSTATUS(status),
                     WEXITSTATUS(status) == 127
                         ? "; it starts in /, and does not look in folders that a sandbox could write"
                         : "");
}

}  // namespace

SecretCommand::SecretCommand(std::string name, const std::string& text, const WrittenPaths& written,
                             std::chrono::seconds timeout, bool may_prompt)
    : name_(std::move(name)), timeout_(timeout) {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  pipe_.reset(ends[0]);
  const Descriptor theirs(ends[1]);
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  // Opening /dev/stdout takes the pipe's owner.
  check(::fchown(theirs.get(), caller_account().uid, caller_account().gid), "give the caller a pipe");
  // In a pipeline, another program may be reading the terminal.
  if (termios modes{}; may_prompt && ::tcgetpgrp(STDIN_FILENO) == ::getpgrp() &&
                       ::isatty(STDOUT_FILENO) == 1 && ::tcgetattr(STDIN_FILENO, &modes) == 0)
    lent_terminal_ = modes;
  if ((pid_ = check(::fork(), "start a process")) == 0)
    execute_shell(text, written, theirs.get(), may_prompt, lent_terminal_.has_value());
}

SecretCommand::~SecretCommand() {
  if (pid_ != 0) kill();
  ::explicit_bzero(output_.data(), output_.size());
  if (!lent_terminal_) return;
  ::tcsetpgrp(STDIN_FILENO, ::getpgrp());
  ::tcsetattr(STDIN_FILENO, TCSANOW, &*lent_terminal_);
}

void SecretCommand::kill() const {
  // It may not have its group yet.
  ::kill(pid_, SIGKILL), ::kill(-pid_, SIGKILL);
}

void SecretCommand::read_output() {
  // In place, so that no copy is left to wipe.
  std::size_t size = output_.size();
  output_.resize(kMaxOutputBytes + 1);
  for (ssize_t more = 0; (more = ::read(pipe_.get(), &output_[size], output_.size() - size)) > 0;)
    size += static_cast<std::size_t>(more);
  output_.resize(size);
}

std::optional<Secret> SecretCommand::poll() {
  // Its end counts, and not the pipe's: an agent that it has started may keep that open.
  int status = 0;
  const bool has_ended = ::waitpid(pid_, &status, WNOHANG) != 0;
  read_output();
  if (output_.size() > kMaxOutputBytes) failure_ = fmt::format("printed over {} bytes", kMaxOutputBytes);
  if (!has_ended) {
    if (failure_.empty() && std::chrono::steady_clock::now() - start_ > timeout_)
      failure_ = fmt::format("took over {} s: see --secret-timeout", timeout_.count());
    if (!failure_.empty()) kill();
    return std::nullopt;
  }
  pid_ = 0;
  if (failure_.empty() && status != 0) failure_ = describe_failure(status);
  if (!failure_.empty()) throw Error("the command for the secret {} {}", quote(name_), failure_);
  return clean_secret(name_, output_);
}

}  // namespace postern
