// The standard files and the exit status of a command in a pod, over the exec API's WebSocket.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/async/coroutine.hpp"

namespace postern::kube {

struct ExecFrame {
  enum class Kind : std::uint8_t { output, errors, exit };

  Kind kind{};
  std::string bytes;
  int status = 0;  // for `exit`
};

// Nothing for a message that carries no data. Throws Error if the server says that the command did not run.
std::optional<ExecFrame> parse_exec_frame(std::string_view message);

// One read and one write may wait at the same time. Both throw Error when the connection breaks.
class ExecStream {
 public:
  struct State;

  explicit ExecStream(std::shared_ptr<State> state) : state_(std::move(state)) {}
  ExecStream(ExecStream&&) noexcept = default;
  ExecStream& operator=(ExecStream&&) = delete;
  ~ExecStream() { drop(); }

  Async<ExecFrame> read();
  // No bytes end the input.
  Async<> write_input(std::string_view bytes);
  // Closes the connection, which ends every wait on it. The command is not told.
  void drop();

 private:
  std::shared_ptr<State> state_;
};

}  // namespace postern::kube
