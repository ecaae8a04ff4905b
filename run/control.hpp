// Serves the control API for the one sandbox of a `postern run`, on a socket in its directory.
#pragma once

#include "agent/manager/lifecycle/node.hpp"
#include "run/view.hpp"

namespace postern {

fs::path control_socket(const NodeSettings& run);

// The loop must not run once it is destroyed.
class RunControl {
 public:
  // It takes no change before admit_changes().
  explicit RunControl(Node& node);
  RunControl(const RunControl&) = delete;
  RunControl& operator=(const RunControl&) = delete;
  ~RunControl();

  // The view and the variables that the command has.
  void admit_changes(View view, Environment environment);
  // If the records are being watched, leaves time to fetch the last.
  Async<> await_watchers();

 private:
  struct Orders;
  std::unique_ptr<Orders> orders_;
};

}  // namespace postern
