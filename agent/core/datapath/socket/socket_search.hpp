// Finds the sockets of a sandbox's thread that need attention, without holding any.
#pragma once

#include <cstdint>
#include <functional>
#include <set>

#include "agent/core/datapath/socket/programs.hpp"
#include "bpf/socket_search.h"

namespace postern {

// One pass over one sandbox. It refers to nothing of the node's, so it can be handed to another thread.
class SocketSearch {
 public:
  // Connections that were approved under a generation below `stale_before` are found too. They are judged by
  // `generation`, which is 0 for a sandbox that is closed.
  SocketSearch(const Programs& programs, std::uint64_t sandbox, std::uint64_t stale_before = 0,
               std::uint64_t generation = 0);

  // False on a kernel that lacks BTF, or is locked down against reading its memory. Each socket is then
  // copied to be looked at, and `is_foreign` is right only for one that has been claimed.
  static bool reads_kernel();

  // Visits each socket that lacks the sandbox's record, or is a stale connection, but no Unix or netlink
  // socket. `directory` is /proc/THREAD. A table that threads share is searched once. With `claims`, a
  // socket from before enrolment is given its record, which needs the programs attached. Returns false if
  // a socket could not be looked at.
  bool search(pid_t process, pid_t thread, const Descriptor& directory, bool claims,
              const std::function<void(const postern_held_socket&)>& visit);
  // Whether that generation has cut a stale connection. False once another is in force, since each has a pass
  // of its own.
  bool is_cut(const postern_socket& record) const;
  // Resets a connection that search() found.
  static void reset(pid_t process, pid_t thread, const postern_held_socket& socket);

 private:
  postern_socket record_of(int socket) const;
  bool search_copies(pid_t process, pid_t thread, bool claims,
                     const std::function<void(const postern_held_socket&)>& visit) const;

  Descriptor sockets_map_;
  Descriptor sandboxes_map_;  // these two only if it finds stale connections
  Descriptor rules_map_;
  postern_socket_search request_{};
  std::uint64_t generation_;
  std::set<std::uint64_t> tables_;
};

}  // namespace postern
