// A running minter, or one that an earlier agent started.
#pragma once

#include <functional>
#include <optional>

#include "agent/host/files.hpp"
#include "common/event_loop.hpp"
#include "common/minting/job.hpp"

namespace postern {

fs::path minter_program();

// The minter holds a lock on its report file until it ends. Destroying the object leaves it running.
class MinterProcess {
 public:
  explicit MinterProcess(fs::path report_file) : report_file_(std::move(report_file)) {}

  // Throws Error.
  void start(EventLoop& loop, const Job& job, std::function<void()> when_ended);
  // Nothing while it runs. All of the report has been checked, since the minter is not trusted.
  std::optional<JobReport> collect();

 private:
  fs::path report_file_;
  pid_t pid_ = 0;
  Descriptor process_;
  std::optional<Watch> watch_;
};

}  // namespace postern
