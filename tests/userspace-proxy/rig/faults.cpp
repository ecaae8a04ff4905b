#include "tests/userspace-proxy/rig/faults.hpp"

#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "common/error.hpp"
#include "tests/userspace-proxy/rig/record.hpp"

namespace {

std::atomic<long> skipped_seconds = 0;
std::atomic<int> last_timer = -1;
thread_local bool keeps_real_time = false;

}  // namespace

// These two take the place of the C library's, in the programs that use this file.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const long result = ::syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && clock == CLOCK_MONOTONIC && !keeps_real_time) time->tv_sec += skipped_seconds;
  return static_cast<int>(result);
}

extern "C" int timerfd_settime(int timer, int flags, const itimerspec* value, itimerspec* old) noexcept {
  last_timer = timer;
  return static_cast<int>(::syscall(SYS_timerfd_settime, timer, flags, value, old));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace postern::rig {

void set_deaf(int socket, bool deaf) {
  sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog program{1, &drop};
  check(
      ::setsockopt(socket, SOL_SOCKET, deaf ? SO_ATTACH_FILTER : SO_DETACH_FILTER, &program, sizeof program),
      "filter a socket");
}

void await_dropped_packet(int socket) {
  await("a packet to be dropped", [&] {
    std::array<std::uint32_t, SK_MEMINFO_VARS> counts{};
    socklen_t size = sizeof counts;
    check(::getsockopt(socket, SOL_SOCKET, SO_MEMINFO, counts.data(), &size), "count dropped packets");
    return counts[SK_MEMINFO_DROPS] > 0;
  });
}

FastClock::FastClock() {
  keeps_real_time = true;
}

FastClock::~FastClock() {
  skipped_seconds = 0;
}

void FastClock::skip(std::chrono::seconds time) {
  skipped_seconds += time.count();
  const itimerspec at_once{.it_value = {.tv_nsec = 1}};
  check(::timerfd_settime(last_timer, 0, &at_once, nullptr), "wake the event loop");
}

}  // namespace postern::rig
