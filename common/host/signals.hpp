// Signals as readable events.
#pragma once

#include <csignal>
#include <optional>

#include "common/descriptor.hpp"

namespace postern {

class Signals {
 public:
  struct Received {
    int number = 0;
    pid_t sender = 0;  // 0 for the kernel, or a process outside this PID namespace
  };

  // Blocks the signals of `set` for the rest of the process's life.
  explicit Signals(const sigset_t& set);

  int fd() const { return file_.get(); }
  const sigset_t& earlier_mask() const { return earlier_mask_; }
  std::optional<Received> take();

 private:
  sigset_t earlier_mask_{};
  Descriptor file_;
};

sigset_t every_signal();
bool is_pending(int signal);
// Takes the signal's default action here and now; returns if the process survives it.
void suffer(int signal);

}  // namespace postern
