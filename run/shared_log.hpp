// Keeps the command from the audit log, where that is also a standard file or the terminal.
#pragma once

#include <functional>
#include <optional>

#include "agent/manager/audit/outlet.hpp"
#include "run/command.hpp"
#include "run/input_relay.hpp"
#include "run/output_lines.hpp"

namespace postern {

// The command gets a pipe in place of each such file, and what it writes goes between the records. Where
// nothing is shared, this does nothing.
class SharedLog {
 public:
  SharedLog(EventLoop& loop, Outlet& log);

  // The log's path if it is a named pipe, which the view must hide; else empty.
  fs::path named_pipe() const;
  // Call it once, just before the command starts.
  StandardFiles replace_standard_files();
  // Call it once the command has ended. It does not wait.
  void take_last_output();
  // Runs the loop until a slow reader has all that was written, or `gives_up`.
  void await_reader(const std::function<bool()>& gives_up);

 private:
  Descriptor replace_input();
  void read_output(std::size_t most);
  void send(std::string_view lines);
  void close_output();

  EventLoop& loop_;
  Outlet& log_;
  std::optional<InputRelay> input_;
  Descriptor output_;
  OutputLines lines_;
  std::optional<Watch> output_watch_;
  Descriptor log_ready_;
  std::optional<Watch> log_watch_;
  Timer prompt_;
  bool is_relaying_ = false;
  bool is_behind_ = false;
  bool has_warned_ = false;
};

}  // namespace postern
