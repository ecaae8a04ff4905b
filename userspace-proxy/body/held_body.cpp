#include "userspace-proxy/body/held_body.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "userspace-proxy/mask/decoder.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kHeldBytesPerMiB = 262144;

Fault too_many_bodies() {
  return {Reason::memory_limit, "too many bodies wait for a guard"};
}

}  // namespace

HeldBody::HeldBody(std::size_t& held, const Limits& limits, std::uint64_t most, Reason too_large)
    : held_(held), max_held_(limits.memory_mib * kHeldBytesPerMiB), most_(most), too_large_(too_large) {}

void HeldBody::hold(std::string body) {
  body_.swap(body);
  held_ -= own_;
  own_ = body_.capacity() > std::string().capacity() ? body_.capacity() : 0;
  held_ += own_;
}

std::optional<Fault> HeldBody::reserve(std::uint64_t size) {
  const std::size_t limit = std::min<std::uint64_t>(most_, max_held_ / 2);
  if (size > limit) {
    return Fault{too_large_, fmt::format("the limit is {} bytes{}", limit,
                                         limit < most_ ? ", an eighth of the worker's memory" : "")};
  }
  if (size <= body_.capacity()) return std::nullopt;
  const std::size_t capacity = std::clamp<std::size_t>(2 * body_.capacity(), size, limit);
  if (held_ - own_ + capacity > max_held_) return too_many_bodies();
  std::string larger;
  larger.reserve(capacity);
  larger += body_;
  hold(std::move(larger));
  return std::nullopt;
}

std::optional<Fault> HeldBody::append(std::string_view bytes) {
  if (auto fault = reserve(body_.size() + bytes.size())) return fault;
  body_ += bytes;
  return std::nullopt;
}

std::optional<Fault> HeldBody::replace(std::string body) {
  body.shrink_to_fit();
  if (held_ - own_ + body.capacity() > max_held_) return too_many_bodies();
  hold(std::move(body));
  return std::nullopt;
}

std::optional<Fault> HeldBody::decode(std::string_view coding, Reason unreadable) {
  const std::string encoded = std::move(body_);
  release();
  std::optional<Fault> fault;
  const Decoder::Step last = run_decoder(*make_decoder(coding), encoded, [&](std::string_view bytes) {
    fault = append(bytes);
    return !fault;
  });
  if (fault || last.ended) return fault;
  return Fault{unreadable, fmt::format("the body does not decompress as {}", coding)};
}

}  // namespace postern::proxy
