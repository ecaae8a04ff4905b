#include "common/host/call_timeout.hpp"

#include <unistd.h>

#include "common/error.hpp"

namespace postern {

CallTimeout::CallTimeout() {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMAX;
  event._sigev_un._tid = ::gettid();
  check(::timer_create(CLOCK_MONOTONIC, &event, &timer_), "make a timer");

  // The handler stays, since another thread may be relying on it.
  struct sigaction action{};
  action.sa_handler = [](int) {};
  ::sigaction(SIGRTMAX, &action, nullptr);
  sigset_t signal{};
  ::sigaddset(&signal, SIGRTMAX);
  ::pthread_sigmask(SIG_UNBLOCK, &signal, &earlier_mask_);

  constexpr timespec kMillisecond{.tv_nsec = 1'000'000};
  constexpr itimerspec kRepeated{kMillisecond, kMillisecond};
  ::timer_settime(timer_, 0, &kRepeated, nullptr);
}

// A signal that was on its way is taken as the first call returns, while it is still unblocked.
CallTimeout::~CallTimeout() {
  ::timer_delete(timer_);
  ::pthread_sigmask(SIG_SETMASK, &earlier_mask_, nullptr);
}

}  // namespace postern
