#include "run/shared_log.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kOutputChunk = 65536;
// On a terminal, a line that stays unfinished for this long is shown, since it may be a prompt.
constexpr std::chrono::milliseconds kPromptDelay{200};

mode_t file_type(int fd) {
  struct stat info{};
  return ::fstat(fd, &info) == 0 ? info.st_mode & S_IFMT : 0;
}

// A terminal has several names, such as /dev/tty. Other devices, such as /dev/null, keep nothing.
bool is_same_destination(int one, int other) {
  if (file_type(one) == S_IFCHR) {
    unsigned ones = 0;
    unsigned others = 0;
    return ::isatty(one) == 1 && ::isatty(other) == 1 && ::ioctl(one, TIOCGDEV, &ones) == 0 &&
           ::ioctl(other, TIOCGDEV, &others) == 0 && ones == others;
  }
  struct stat ones{};
  struct stat others{};
  return ::fstat(one, &ones) == 0 && ::fstat(other, &others) == 0 && ones.st_dev == others.st_dev &&
         ones.st_ino == others.st_ino;
}

// The ends to read and to write. /dev/stdout opens a pipe anew, as the command's user.
std::pair<Descriptor, Descriptor> pipe_for_command() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  ::fchmod(ends[0], 0666);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace

SharedLog::SharedLog(EventLoop& loop, Outlet& log) : loop_(loop), log_(log), prompt_(loop) {
  // After `>FILE 2>FILE`, postern's own messages would overwrite records.
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (file_type(fd) == S_IFREG && is_same_destination(fd, log_.sink().fd()))
      check(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_APPEND), "append to the audit log");
  }
}

fs::path SharedLog::named_pipe() const {
  const fs::path path = fs::read_symlink(path_of(log_.sink().fd()));
  return file_type(log_.sink().fd()) == S_IFIFO && path.is_absolute() ? path : fs::path();
}

// Even a descriptor that is only for reading can be opened anew, through /proc, for writing.
Descriptor SharedLog::replace_input() {
  if (::isatty(STDIN_FILENO) == 0 && file_type(STDIN_FILENO) != S_IFSOCK)
    return open_file("/dev/null", O_RDONLY);
  auto [theirs, ours] = pipe_for_command();
  input_.emplace(loop_, std::move(ours));
  return std::move(theirs);
}

StandardFiles SharedLog::replace_standard_files() {
  StandardFiles files;
  if (is_same_destination(STDIN_FILENO, log_.sink().fd())) files.replacements[STDIN_FILENO] = replace_input();
  if (Descriptor terminal(::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
      is_same_destination(terminal.get(), log_.sink().fd()))
    files.terminal_to_leave = std::move(terminal);

  // One pipe for both keeps their order.
  Descriptor theirs;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (!is_same_destination(fd, log_.sink().fd())) continue;
    if (!theirs) std::tie(output_, theirs) = pipe_for_command();
    files.replacements.at(static_cast<std::size_t>(fd)) =
        Descriptor(check(::fcntl(theirs.get(), F_DUPFD_CLOEXEC, 3), "make a pipe"));
  }
  is_relaying_ = static_cast<bool>(output_);
  if (is_relaying_)
    output_watch_.emplace(loop_, output_.get()).when_readable([this] { read_output(kOutputChunk); });
  return files;
}

void SharedLog::read_output(std::size_t most) {
  std::string bytes(most, '\0');
  const ssize_t count = ::read(output_.get(), bytes.data(), bytes.size());
  if (count < 0 && errno == EAGAIN) return send("");
  if (count <= 0) {
    close_output();
    return send(lines_.take_rest());
  }
  bytes.resize(static_cast<std::size_t>(count));
  send(lines_.take(bytes));
}

// While the reader is behind, no more is read. So the command waits, as it would without postern, and cannot
// use up the room that the outlet keeps for records.
void SharedLog::send(std::string_view lines) {
  const int error = log_.write_between(lines) ? 0 : errno;
  prompt_.cancel();
  is_behind_ = error == EAGAIN;
  if (is_behind_) {
    if (output_watch_) output_watch_->when_readable(nullptr);
    // Other processes share the descriptor, so it must stay blocking.
    if (!log_watch_) {
      log_ready_ = readiness_of(log_.sink().fd(), EPOLLOUT);
      log_watch_.emplace(loop_, log_ready_.get());
    }
    return log_watch_->when_readable([this] { send(""); });
  }
  if (error == EPIPE) {
    close_output();
  } else if (error != 0 && !std::exchange(has_warned_, true)) {
    spdlog::warn("some of the command's output is lost: {}", describe_errno(error));
  }
  if (!output_) return;
  output_watch_->when_readable([this] { read_output(kOutputChunk); });
  if (::isatty(log_.sink().fd()) == 0) return;
  prompt_.start(kPromptDelay, [this] {
    if (const std::string rest = lines_.take_rest(); !rest.empty()) send(rest);
  });
}

void SharedLog::close_output() {
  output_watch_.reset();
  output_.reset();
}

void SharedLog::take_last_output() {
  input_.reset();
  if (int left = 0; output_ && ::ioctl(output_.get(), FIONREAD, &left) == 0)
    read_output(static_cast<std::size_t>(left));
  close_output();
  if (const std::string rest = lines_.take_rest(); !rest.empty()) send(rest);
}

void SharedLog::await_reader(const std::function<bool()>& gives_up) {
  Timer look(loop_);
  if (is_relaying_) send("");
  while (is_behind_ && !gives_up()) {
    look.start(std::chrono::milliseconds(20), [&] { loop_.stop(); });
    loop_.run();
  }
}

}  // namespace postern
