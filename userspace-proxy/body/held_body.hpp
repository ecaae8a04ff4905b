// A body that waits in memory for a guard, within what the worker may hold of all such bodies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/worker/limits.hpp"
#include "userspace-proxy/base/destination.hpp"

namespace postern::proxy {

// All bodies may take a quarter of the worker's memory, and one an eighth.
class HeldBody {
 public:
  // `held` counts the bytes of all the worker's bodies. One of more than `most` bytes is `too_large`.
  HeldBody(std::size_t& held, const Limits& limits, std::uint64_t most, Reason too_large);
  HeldBody(const HeldBody&) = delete;
  HeldBody& operator=(const HeldBody&) = delete;
  ~HeldBody() { release(); }

  std::string_view view() const { return body_; }
  std::optional<Fault> reserve(std::uint64_t size);
  std::optional<Fault> append(std::string_view bytes);
  std::optional<Fault> replace(std::string body);
  // `coding` is one that make_decoder() knows. Bytes that are not in it are `unreadable`.
  std::optional<Fault> decode(std::string_view coding, Reason unreadable);
  void release() { hold({}); }

 private:
  void hold(std::string body);

  std::size_t& held_;
  std::size_t own_ = 0;  // its part of that
  std::size_t max_held_;
  std::uint64_t most_;
  Reason too_large_;
  std::string body_;
};

}  // namespace postern::proxy
