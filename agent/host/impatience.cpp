#include "agent/host/impatience.hpp"

#include <unistd.h>

#include "common/error.hpp"

namespace postern {

Impatience::Impatience() {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMAX;
  event._sigev_un._tid = ::gettid();
  check(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "make a timer");

  struct sigaction action{};
  action.sa_handler = [](int) {};
  ::sigaction(SIGRTMAX, &action, &earlier_action_);
  sigset_t signal{};
  ::sigaddset(&signal, SIGRTMAX);
  ::pthread_sigmask(SIG_UNBLOCK, &signal, &earlier_mask_);

  constexpr timespec kMillisecond{.tv_nsec = 1'000'000};
  constexpr itimerspec kRepeated{kMillisecond, kMillisecond};
  ::timer_settime(timer_, 0, &kRepeated, nullptr);
}

// A signal that was on its way is taken as the first call returns, while the handler is still there.
Impatience::~Impatience() {
  ::timer_delete(timer_);
  ::pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
  ::sigaction(SIGRTMAX, &earlier_action_, nullptr);
}

}  // namespace postern
