#include "common/host/signals.hpp"

#include <sys/signalfd.h>

#include "common/error.hpp"

namespace postern {

Signals::Signals(const sigset_t& set) {
  ::sigprocmask(SIG_BLOCK, &set, &earlier_mask_);
  file_.reset(check(::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "watch for signals"));
}

std::optional<Signals::Received> Signals::take() {
  signalfd_siginfo info{};
  if (::read(fd(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Received{static_cast<int>(info.ssi_signo), static_cast<pid_t>(info.ssi_pid)};
}

sigset_t every_signal() {
  sigset_t set;
  ::sigfillset(&set);
  return set;
}

bool is_pending(int signal) {
  sigset_t set;
  return ::sigpending(&set) == 0 && ::sigismember(&set, signal) == 1;
}

void suffer(int signal) {
  sigset_t only;
  sigset_t earlier;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::signal(signal, SIG_DFL);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &only, &earlier);
  ::sigprocmask(SIG_SETMASK, &earlier, nullptr);
}

}  // namespace postern
