// Has each policy compiled by a confined process, which compiles no other tenant's.
#pragma once

#include "agent/manager/lifecycle/compiler.hpp"
#include "agent/manager/link/helper_process.hpp"
#include "common/async/child_link.hpp"
#include "common/async/turns.hpp"

namespace postern {

// One compiler works at a time, which bounds their memory. Tenants take turns.
class CompilerProcesses {
 public:
  CompilerProcesses(EventLoop& loop, CoreLink& core) : loop_(loop), core_(core), tidy_timer_(loop) {}

  Async<Compiled> compile(Requester requester, Compilation job);

 private:
  struct Process {
    Process(EventLoop& loop, CoreLink& core);

    HelperProcess child;
    ChildLink link;
    std::string tenant;
  };
  struct Result {
    std::string tenant;
    Compilation job;
    Compiled compiled;
  };
  // A policy that has killed or stalled a compiler is not tried again at once.
  struct Failure {
    std::string text;
    std::string message;
    std::chrono::seconds pause{};
    std::chrono::steady_clock::time_point retry_at;
  };

  std::unique_ptr<Process> start();
  std::unique_ptr<Process> take_for(const std::string& tenant);
  void tidy();

  EventLoop& loop_;
  CoreLink& core_;
  Turns queues_;
  Turns work_;
  std::unique_ptr<Process> spare_;           // started ahead, and has read nothing yet
  std::unique_ptr<Process> used_;            // it ends unless its tenant has another policy at once
  std::optional<Result> last_;               // many sandboxes have the same policy
  std::map<std::string, Failure> failures_;  // each queue's latest
  Timer tidy_timer_;
};

}  // namespace postern
