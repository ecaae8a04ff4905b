// A running minter, or one that an earlier agent started.
#pragma once

#include <functional>
#include <optional>

#include "common/async/event_loop.hpp"
#include "common/host/files.hpp"
#include "common/minting/job.hpp"

namespace postern {

class CoreLink;

// The minter holds a lock on its report file until it ends. Destroying the object leaves it running.
class MinterProcess {
 public:
  // `age` is how long ago an earlier agent started it.
  MinterProcess(CoreLink& core, fs::path report_file, std::chrono::seconds timeout,
                std::chrono::milliseconds age = {});

  // Throws Error.
  void start(EventLoop& loop, const Job& job, std::function<void()> when_ended);
  // Nothing while it runs; one that is past its timeout is killed. All of the report has been checked, since
  // the minter is not trusted.
  std::optional<JobReport> collect();
  // `cause` becomes its job's failure.
  void kill(std::string cause);

  std::chrono::steady_clock::duration age() const { return std::chrono::steady_clock::now() - started_; }
  // The bytes that it shares with no other process; 0 once it is killed, or if an earlier agent started it.
  std::size_t memory() const;

 private:
  bool has_ended(int& status);
  Descriptor open_report(JobKind operation);

  CoreLink& core_;
  Descriptor report_in_memory_;
  fs::path report_file_;
  std::chrono::seconds timeout_;
  std::chrono::steady_clock::time_point started_;
  std::string kill_cause_;
  std::chrono::steady_clock::time_point killed_;
  pid_t pid_ = 0;
  Descriptor process_;
  std::optional<Watch> watch_;
};

}  // namespace postern
