// A connection to an origin, as the pool sees it, whatever its version of HTTP.
#pragma once

#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/io/agenda.hpp"

namespace postern::proxy {

// Once it has ended, it has the pool discard it.
class OriginConnection : public Task {
 public:
  using Task::Task;

  // Whether it can carry one more request now. With `probe`, an idle one asks the kernel once more.
  virtual bool has_room(bool probe) = 0;
  // It has yet to hear from the origin how many requests it may carry.
  virtual bool is_settling() const = 0;
  virtual bool is_idle() const = 0;
  virtual Stream& lend_to(Borrower& borrower) = 0;
  // It takes no more requests, and ends once it is idle.
  virtual void retire() = 0;
  // Resets one that is idle.
  virtual void cut() = 0;
};

}  // namespace postern::proxy
