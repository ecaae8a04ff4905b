#include "sdk/holder/command_server.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/host/process.hpp"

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

void answer_holder(DriverChannel& post) {
  Signals signals(every_signal());
  pid_t command = 0;
  for (;;) {
    std::array<pollfd, 2> watched{{{post.fd(), POLLIN}, {signals.fd(), POLLIN}}};
    ::poll(watched.data(), watched.size(), -1);
    signals.take();
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child != command) continue;
      command = 0;
      post.send({.kind = DriverMessage::Kind::ended,
                 .status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)});
    }
    std::optional<DriverMessage> message = post.try_receive();
    if (message && message->run) {
      command = ::fork();
      if (command == 0) become_command(std::move(*message->run), message->files);
      if (command < 0) post.send({.kind = DriverMessage::Kind::failed, .text = describe_errno(errno)});
    } else if (message) {
      kill_descendants();
      command = 0;
      post.send({.kind = DriverMessage::Kind::done});
    }
  }
}

}  // namespace

void serve_commands(Descriptor socket) {
  DriverChannel post(std::move(socket));
  try {
    answer_holder(post);
  } catch (const Error&) {
    kill_descendants();
  }
}

CommandSession::CommandSession(EventLoop& loop, Caller& caller, Descriptor socket, fs::path workspace,
                               Environment environment)
    : loop_(loop),
      caller_(caller),
      channel_(std::move(socket)),
      workspace_(std::move(workspace)),
      environment_(std::move(environment)) {}

void CommandSession::wait(std::chrono::milliseconds time) {
  Watch caller(loop_, caller_.fd());
  Watch server(loop_, channel_.fd());
  Timer timer(loop_);
  const auto stop = [this] { loop_.stop(); };
  caller.when_readable(stop);
  server.when_readable(stop);
  timer.start(time, stop);
  try {
    loop_.run();
  } catch (const Error& error) {
    // Such as a worker that would not start again. The sandbox stays closed meanwhile.
    spdlog::warn("{}", error.what());
  }
}

void CommandSession::idle() {
  while (!caller_.interrupts()) {
    channel_.try_receive();
    wait(std::chrono::hours(1));
  }
}

std::optional<int> CommandSession::run(RunOrder order, std::vector<Descriptor> files) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(order.deadline_ms);
  order.environment.insert(environment_.begin(), environment_.end());
  channel_.send({.kind = DriverMessage::Kind::run, .run = std::move(order), .files = std::move(files)});
  for (;;) {
    if (const std::optional<DriverMessage> answer = channel_.try_receive()) {
      if (answer->kind == DriverMessage::Kind::failed)
        throw Error("cannot start a command: {}", answer->text);
      return answer->status;
    }
    if (caller_.interrupts() || Clock::now() >= deadline) return std::nullopt;
    wait(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
  }
}

void CommandSession::kill_all() {
  channel_.send({.kind = DriverMessage::Kind::kill});
  while (channel_.receive(kKillTimeout).kind != DriverMessage::Kind::done) continue;
}

}  // namespace postern::harness
