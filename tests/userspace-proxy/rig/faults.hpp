// What a network and the passing of time do to connections, brought about on loopback.
#pragma once

#include <chrono>

namespace postern::rig {

// While it is deaf, the socket drops every packet, unacknowledged.
void set_deaf(int socket, bool deaf);
void await_dropped_packet(int socket);

// For as long as it lives, the steady clock of every thread but its maker's can be put forward. It must
// outlive those threads.
class FastClock {
 public:
  FastClock();
  FastClock(const FastClock&) = delete;
  FastClock& operator=(const FastClock&) = delete;
  ~FastClock();

  // The event loop that last set a timer looks at its timers again.
  void skip(std::chrono::seconds time);
};

}  // namespace postern::rig
