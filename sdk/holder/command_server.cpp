#include "sdk/holder/command_server.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/host/process.hpp"
#include "sdk/driver/waits.hpp"

namespace postern::harness {
namespace {

constexpr std::chrono::minutes kKillTimeout{2};

[[noreturn]] void become_command(RunOrder order, const std::vector<Descriptor>& files) {
  ::setsid();
  ::umask(022);
  for (std::size_t fd = 0; fd < files.size(); ++fd) ::dup2(files[fd].get(), static_cast<int>(fd));
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  const sigset_t none{};
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const auto give_up = [](const char* action, const std::string& subject, int status) {
    write_all(STDERR_FILENO,
              fmt::format("postern: cannot {} {}: {}\n", action, printable(subject), describe_errno(errno)));
    ::_exit(status);
  };
  if (::chdir(order.directory.c_str()) != 0) give_up("enter", order.directory, 126);

  order.environment["PWD"] = order.directory;
  std::vector<std::string> assignments;
  for (const auto& [name, value] : order.environment) assignments.push_back(name + "=" + value);
  std::vector<char*> pointers = null_terminated(assignments);
  environ = pointers.data();
  ::execvp(order.command.at(0).c_str(), null_terminated(order.command).data());
  give_up("run", order.command[0], errno == ENOENT ? 127 : 126);
  std::abort();
}

void kill_children() {
  // Only here does -1 mean this sandbox alone.
  if (::getpid() == 1) {
    ::kill(-1, SIGKILL);
    return;
  }
  const std::string own = std::to_string(::getpid());
  for (const std::string& name : list_directory("/proc")) {
    if (std::isdigit(static_cast<unsigned char>(name[0])) == 0) continue;
    const std::string status = try_read_file(fs::path("/proc") / name / "stat").value_or("");
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), " ");
    if (fields.size() > 1 && fields[1] == own) ::kill(std::stoi(name), SIGKILL);
  }
}

// Orphans become children, so there is nothing left once there is no child.
void kill_descendants() {
  for (;;) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) continue;
    if (reaped < 0) return;
    kill_children();
    ::poll(nullptr, 0, 2);
  }
}

Async<> reap_children(DriverChannel& holder, Signals& signals, pid_t& command) {
  for (;;) {
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child != command) continue;
      command = 0;
      holder.send({.kind = DriverMessage::Kind::ended,
                   .status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)});
    }
    co_await until_readable(signals.fd());
    signals.take();
  }
}

Async<> answer_holder(DriverChannel& holder, pid_t& command) {
  for (;;) {
    DriverMessage message = co_await next_message(holder);
    if (message.run) {
      command = ::fork();
      if (command == 0) become_command(std::move(*message.run), message.files);
      if (command < 0) holder.send({.kind = DriverMessage::Kind::failed, .text = describe_errno(errno)});
    } else {
      kill_descendants();
      command = 0;
      holder.send({.kind = DriverMessage::Kind::done});
    }
  }
}

}  // namespace

void serve_commands(Descriptor socket) {
  DriverChannel holder(std::move(socket));
  pid_t command = 0;
  try {
    Signals signals(every_signal());
    EventLoop loop;
    run_to_end(loop, race(reap_children(holder, signals, command), answer_holder(holder, command)));
  } catch (const std::exception&) {
    kill_descendants();
  }
}

CommandSession::CommandSession(Caller& caller, Descriptor socket, fs::path workspace, Environment environment)
    : caller_(caller),
      channel_(std::move(socket)),
      workspace_(std::move(workspace)),
      environment_(std::move(environment)) {}

// The channel throws if the server dies.
Async<> CommandSession::idle() {
  for (;;) co_await next_message(channel_);
}

Async<std::optional<int>> CommandSession::run(RunOrder order, std::vector<Descriptor> files) {
  const std::chrono::milliseconds timeout(order.deadline_ms);
  order.environment.insert(environment_.begin(), environment_.end());
  channel_.send({.kind = DriverMessage::Kind::run, .run = std::move(order), .files = std::move(files)});
  std::optional<int> status;
  co_await race(await_status(status), until_readable(caller_.fd()), sleep_for(timeout));
  co_return status;
}

Async<> CommandSession::await_status(std::optional<int>& status) {
  const DriverMessage answer = co_await next_message(channel_);
  if (answer.kind == DriverMessage::Kind::failed) throw Error("cannot start a command: {}", answer.text);
  status = answer.status;
}

Async<> CommandSession::kill_all() {
  channel_.send({.kind = DriverMessage::Kind::kill});
  if (co_await race(await_done(), sleep_for(kKillTimeout)) != 0)
    throw Error("the sandbox's processes still run {} minutes after they were killed", kKillTimeout.count());
}

Async<> CommandSession::await_done() {
  while ((co_await next_message(channel_)).kind != DriverMessage::Kind::done) continue;
}

}  // namespace postern::harness
