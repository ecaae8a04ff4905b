// Starts and ends fronts, compilers and minters. Each confines itself before it reads anything. A process ID
// names only a helper that the core has started and not yet reaped.
#pragma once

#include <functional>
#include <set>

#include "agent/core/requests/children.hpp"
#include "agent/core/settings.hpp"
#include "common/host/child.hpp"

namespace postern::core {

struct Helper {
  pid_t pid = 0;
  Descriptor link;  // the manager's end of its socket; for a minter, a pidfd if there is one
};

// Destroying it kills the fronts and compilers, and removes their sockets. Minters go on.
class Helpers {
 public:
  // `serve_control` gets the core's end of each control front's socket.
  Helpers(const CoreSettings& settings, std::function<void(Descriptor)> serve_control)
      : settings_(settings), serve_control_(std::move(serve_control)) {}
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers();

  Helper start_front(Front front);
  Helper start_compiler() { return start({own_program("postern-compiler")}); }
  // Kills either kind, and waits for it.
  void end(pid_t helper) { children_.erase(helper); }

  Helper start_minter(const Descriptor& job, const Descriptor& report);
  // The bytes that it shares with no other process.
  std::size_t minter_memory(pid_t minter) const;
  void kill_minter(pid_t minter) const;
  // Its wait status, once it has ended.
  std::optional<int> reap_minter(pid_t minter);
  // One that an earlier agent started.
  void kill_earlier_minter(const std::string& lease) const;

 private:
  Helper start(ChildRequest request);
  std::vector<fs::path> sockets_of(Front front) const;
  std::optional<Endpoint> port_of(Front front) const;
  pid_t own_minter(pid_t minter) const;

  const CoreSettings& settings_;
  std::function<void(Descriptor)> serve_control_;
  std::map<fs::path, Descriptor> listeners_;  // kept open, so that callers wait for a front's restart
  std::map<pid_t, Child> children_;
  std::set<pid_t> minters_;
};

}  // namespace postern::core
