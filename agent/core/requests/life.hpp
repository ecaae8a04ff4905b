// What the core and the manager tell each other of the agent's start and end.
#pragma once

#include "common/async/coroutine.hpp"

namespace postern::core {

class Life {
 public:
  // The agent serves. systemd is told, if it waits for that.
  void report_ready() const;
  // Is answered once the agent has been told to end.
  Async<> await_end();
  // The manager is ending, and leaves no sandbox, lease or unwritten record.
  void report_empty() { is_empty_ = true; }

  // The rest are no requests.

  void end();
  bool is_empty() const { return is_empty_; }

 private:
  Condition changed_;
  bool is_ending_ = false;
  bool is_empty_ = false;
};

}  // namespace postern::core
