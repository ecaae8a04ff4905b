// A sandbox of `postern run`'s making that is kept for several commands.
#pragma once

#include "agent/manager/lifecycle/node.hpp"
#include "run/launch.hpp"

namespace postern {

// It is in force, and has no process yet.
struct Held {
  const Facilities& node;
  Sandbox& sandbox;
  const Cgroup& cgroup;
  Launch& launch;
  const Descriptor& network_namespace;
};

// A first process that has no command, and serves its socket instead. Destroying it ends every process.
class ServingInit {
 public:
  // Returns once it has built the view. Throws Error if it could not.
  explicit ServingInit(const Held& held);
  ServingInit(const ServingInit&) = delete;
  ServingInit& operator=(const ServingInit&) = delete;
  ~ServingInit() { end(); }

  Descriptor take_socket() { return std::move(socket_); }

 private:
  void end() const;

  pid_t pid_ = 0;
  Descriptor socket_;
};

}  // namespace postern
