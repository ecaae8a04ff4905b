// One direction of a relayed connection: moves bytes from socket to socket inside the kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "userspace-proxy/io/buffer.hpp"
#include "userspace-proxy/io/socket.hpp"
#include "userspace-proxy/relay/pipes.hpp"
#include "userspace-proxy/settings/upload_budget.hpp"

namespace postern::proxy {

class Conduit {
 public:
  enum class State : std::uint8_t { flowing, ended, source_failed, sink_failed, over_budget };

  // `preface` has been read from the source already.
  explicit Conduit(Pipes& pipes, std::string_view preface = {}) : pipes_(pipes), unpaid_(preface.size()) {
    copied_.append(preface);
  }

  // Returns how many bytes the sink took. The source's end is passed on as a half-close.
  std::size_t move(Socket& source, Socket& sink, const UploadBudget& budget = {});
  // Bytes that have been read, and not yet taken from a budget.
  std::size_t unpaid() const { return unpaid_; }
  State state() const { return state_; }

 private:
  bool fill(Socket& source, Socket& sink);
  Transfer empty_into(Socket& sink);

  Pipes& pipes_;
  std::optional<Pipe> pipe_;
  std::size_t piped_ = 0;
  std::size_t unpaid_;
  Buffer copied_;
  State state_ = State::flowing;
};

}  // namespace postern::proxy
