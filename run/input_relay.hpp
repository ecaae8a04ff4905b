// Passes standard input on through a pipe, where it is a terminal or a socket that the command must not
// write.
#pragma once

#include <optional>

#include "common/async/event_loop.hpp"
#include "common/descriptor.hpp"

namespace postern {

class InputRelay {
 public:
  // `pipe` is the end to write.
  InputRelay(EventLoop& loop, Descriptor pipe);

 private:
  void await_input();
  void pass_on();

  bool is_terminal_;
  Descriptor input_;
  Descriptor pipe_;
  Descriptor input_ready_;
  Watch input_watch_;
  std::optional<Watch> pipe_watch_;
  Timer retry_;
};

}  // namespace postern
