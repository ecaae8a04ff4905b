// The caller's ends of one command's standard files.
#pragma once

#include "common/async/coroutine.hpp"
#include "common/descriptor.hpp"
#include "postern/driver.hpp"
#include "sdk/driver/orders.hpp"

namespace postern::harness {

class Pipes {
 public:
  // Output that has no callback goes to `exit`.
  Pipes(const Invocation& invocation, const Secrets& secrets, Exit& exit);

  std::vector<Descriptor> take_far_ends() { return std::move(far_ends_); }
  // Moves bytes both ways until `socket` can be read. False if the invocation is stopped first.
  bool pump(int socket);
  // Takes what the command wrote before it ended, and nothing that it left running writes later.
  void drain();

 private:
  Async<> copy_input();
  Async<> copy_output(Descriptor& pipe);
  void feed();
  std::size_t deliver(Descriptor& pipe);

  const Invocation& invocation_;
  InputWatch watch_;
  Exit& exit_;
  std::vector<Descriptor> far_ends_;
  Descriptor input_, output_, errors_;
  Descriptor input_reader_;  // while this is open, no write raises SIGPIPE in the host program
  std::string piece_;
  std::string_view unsent_;
};

}  // namespace postern::harness
