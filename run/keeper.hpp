// The process that finishes a run's workspace once its sandbox is empty. It outlives a `run` that is killed.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "common/descriptor.hpp"

namespace postern {

// It is postern itself, run afresh under this name so that its memory holds no secret.
constexpr std::string_view kKeeperName = "postern-keeper";

class Keeper {
 public:
  explicit Keeper(const Descriptor& journal);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  // Lets it go to work, and waits for it.
  ~Keeper();

  // It waits until every copy of this socket is closed. It is sent a byte once the journal is written, and
  // answers with one. With none, it takes the journal for that of a crashed run.
  int socket() const { return socket_.get(); }

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
};

int run_keeper();

}  // namespace postern
