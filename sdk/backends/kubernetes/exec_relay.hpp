// Carries one command's standard files to and from its exec stream.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "kube-client/exec_stream.hpp"

namespace postern::harness {

struct ExecStreams {
  std::vector<Descriptor> files;  // input, output and errors; the first may be empty
  std::chrono::milliseconds deadline{};
  int interrupter = -1;  // the stream is dropped when this can be read
  std::string end_mark;  // see EndMark
};

// The command's status; or nothing, with the command still running, if the stream was dropped.
Async<std::optional<int>> relay_exec(kube::ExecStream stream, ExecStreams streams);

}  // namespace postern::harness
