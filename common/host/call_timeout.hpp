// Keeps the calling thread from sleeping in a call whose length someone else chooses.
#pragma once

#include <csignal>
#include <ctime>

namespace postern {

// While one exists, an interruptible call that sleeps returns within about a millisecond.
class CallTimeout {
 public:
  CallTimeout();
  CallTimeout(const CallTimeout&) = delete;
  CallTimeout& operator=(const CallTimeout&) = delete;
  ~CallTimeout();

 private:
  timer_t timer_{};
  sigset_t earlier_mask_{};
};

}  // namespace postern
