#include "tests/support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/host/process.hpp"
#include "tests/support/testbed.hpp"

namespace postern::test {
namespace {

Descriptor memory_file(std::string_view content, int flags) {
  const Descriptor file(check(::memfd_create("test", MFD_CLOEXEC), "make a file"));
  write_all(file.get(), content);
  return open_file(path_of(file.get()), flags);
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << "status " << result.status << "\nout: " << result.out << "\nerr: " << result.err;
}

Process::Process(Command command)
    : out_(memory_file("", O_WRONLY | O_APPEND)), err_(memory_file("", O_WRONLY | O_APPEND)) {
  const Descriptor in =
      command.input_file >= 0 ? Descriptor(::dup(command.input_file)) : memory_file(command.input, O_RDONLY);
  command.environment.emplace_back("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  const std::vector<char*> words = null_terminated(command.words);
  std::vector<char*> environment = null_terminated(command.environment);
  const fs::path directory = command.directory.empty() ? bed().workspace : command.directory;

  pid_ = fork_into(command.cgroup != nullptr ? *command.cgroup : *bed().tools, 0);
  if (pid_ != 0) return;
  ::setsid();
  for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
  const bool terminal = command.terminal >= 0;
  ::dup2(terminal ? command.terminal : in.get(), STDIN_FILENO);
  ::dup2(terminal ? command.terminal : out_.get(), STDOUT_FILENO);
  ::dup2(terminal ? command.terminal : err_.get(), STDERR_FILENO);
  if (terminal) ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  if (command.network_namespace >= 0 && ::setns(command.network_namespace, CLONE_NEWNET) != 0) ::_exit(120);
  ::close_range(3, ~0U, 0);
  environ = environment.data();
  if (::chdir(directory.c_str()) == 0) ::execvp(words[0], words.data());
  ::_exit(121);
}

Process::~Process() {
  if (status_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::await_output(const std::string& text) const {
  await("the output \"" + text + "\"", [&] {
    const bool alive = is_alive(pid_);
    if ((out() + err()).find(text) != std::string::npos) return true;
    if (!alive) throw Error("it ended without saying \"{}\": {}{}", text, out(), err());
    return false;
  });
}

bool Process::is_running() {
  if (int status = 0; !status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return !status_;
}

void Process::signal(int number) {
  if (is_running()) ::kill(pid_, number);
}

Result Process::wait(std::chrono::milliseconds timeout) {
  if (is_running()) {
    const Descriptor process = open_process(pid_);
    pollfd ended{process.get(), POLLIN};
    if (::poll(&ended, 1, static_cast<int>(timeout.count())) != 1)
      throw Error("a command did not end: {}{}", out(), err());
    ::waitpid(pid_, &status_.emplace(), 0);
  }
  return {WIFSIGNALED(*status_) ? -WTERMSIG(*status_) : WEXITSTATUS(*status_), out(), err()};
}

Result execute(Command command) {
  return Process(std::move(command)).wait();
}

std::string shell(const std::string& script, int network_namespace) {
  const Result result = execute({.words = {"sh", "-ec", script}, .network_namespace = network_namespace});
  if (result.status != 0) throw Error("`{}` failed: {}{}", script, result.out, result.err);
  return result.out;
}

Words as_nobody() {
  return {"setpriv",        "--reuid=65534",  "--regid=65534",
          "--clear-groups", "--no-new-privs", "--bounding-set=-all"};
}

pid_t child_named(pid_t parent, std::string_view name) {
  const std::string children = try_read_file(fmt::format("/proc/{0}/task/{0}/children", parent)).value_or("");
  for (const std::string_view word : split(children, " ")) {
    if (try_read_file(fmt::format("/proc/{}/cmdline", word)).value_or("").ends_with(std::string(name) + '\0'))
      return std::stoi(std::string(word));
  }
  return 0;
}

bool is_alive(pid_t pid) {
  const auto stat = try_read_file(fmt::format("/proc/{}/stat", pid));
  return stat && stat->find(") Z ") == std::string::npos;
}

}  // namespace postern::test
