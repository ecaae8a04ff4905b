#include "run/input_relay.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <climits>

#include "common/error.hpp"
#include "common/host/files.hpp"

namespace postern {

// Other processes share standard input, so it must stay blocking: a terminal is opened anew.
InputRelay::InputRelay(EventLoop& loop, Descriptor pipe)
    : is_terminal_(::isatty(STDIN_FILENO) == 1),
      input_(is_terminal_
                 ? open_file(path_of(STDIN_FILENO), O_RDONLY | O_NONBLOCK | O_NOCTTY)
                 : Descriptor(check(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "copy standard input"))),
      pipe_(std::move(pipe)),
      input_ready_(readiness_of(input_.get(), EPOLLIN)),
      input_watch_(loop, input_ready_.get()),
      pipe_watch_(std::in_place, loop, pipe_.get()),
      retry_(loop) {
  await_input();
}

void InputRelay::await_input() {
  pipe_watch_->when_writable([this] { input_watch_.when_readable([this] { pass_on(); }); });
}

void InputRelay::pass_on() {
  // A pipe that is writable has room for this much.
  std::array<char, PIPE_BUF> buffer;
  const ssize_t count = is_terminal_ ? ::read(input_.get(), buffer.data(), buffer.size())
                                     : ::recv(input_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  // A job in the background gets EIO: what was typed is the shell's.
  if (count < 0 && (errno == EAGAIN || errno == EIO))
    return retry_.start(std::chrono::milliseconds(100), [this] { await_input(); });
  if (count > 0 && write_all(pipe_.get(), {buffer.data(), static_cast<std::size_t>(count)}))
    return await_input();
  pipe_watch_.reset();
  pipe_.reset();
}

}  // namespace postern
