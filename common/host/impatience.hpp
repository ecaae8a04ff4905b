// Keeps the calling thread from sleeping in a call whose length someone else chooses.
#pragma once

#include <csignal>
#include <ctime>

namespace postern {

// While one exists, an interruptible call that sleeps returns within about a millisecond.
class Impatience {
 public:
  Impatience();
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience();

 private:
  timer_t timer_{};
  sigset_t earlier_mask_{};
};

}  // namespace postern
