#include "userspace-proxy/relay/pipes.hpp"

#include <fcntl.h>

#include <array>

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxIdle = 8;

}  // namespace

std::optional<Pipe> Pipes::borrow() {
  if (!idle_.empty()) {
    Pipe pipe = std::move(idle_.back());
    idle_.pop_back();
    return pipe;
  }
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) != 0) return std::nullopt;
  // Past the user's quota this fails, and the pipe merely stays small.
  ::fcntl(ends[1], F_SETPIPE_SZ, static_cast<int>(kPipeBytes));
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

void Pipes::give_back(Pipe pipe) {
  if (idle_.size() < kMaxIdle) idle_.push_back(std::move(pipe));
}

}  // namespace postern::proxy
