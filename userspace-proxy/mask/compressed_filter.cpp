#include "userspace-proxy/mask/compressed_filter.hpp"

#include <array>

namespace postern::proxy {
namespace {

constexpr std::size_t kStepBytes = 32768;

void discard(std::string_view) {}

}  // namespace

std::optional<Fault> CompressedFilter::feed(std::string_view bytes, const ByteSink& sink) {
  if (bytes.empty()) return std::nullopt;
  taken_ += bytes.size();
  encoded_.feed(bytes, discard);
  std::array<char, kStepBytes> output;
  std::optional<std::size_t> cleared;  // how much of `bytes` may go, and all that is held before it
  std::string_view input = bytes;
  for (bool more = true; more && !found();) {
    const Decoder::Step step = decoder_->step(input, output);
    if (step.failed) return Fault{Reason::unscannable_reply, "the body does not decompress"};
    produced_ += step.produced;
    if (produced_ > kFreeExpansion + taken_ * kMostExpansion) {
      return Fault{Reason::unscannable_reply, "the body decompresses to thousands of times its size"};
    }
    decoded_.feed({output.data(), step.produced}, discard);
    if (step.settled && !decoded_.holds_bytes()) cleared = bytes.size() - input.size();
    ended_ = step.ended;
    more = !input.empty() || step.produced == output.size();
  }
  if (found()) return Fault{Reason::secret_in_reply};

  if (cleared && !encoded_.holds_bytes()) {
    if (!held_.empty()) sink(held_);
    held_ = {};
    if (*cleared > 0) sink(bytes.substr(0, *cleared));
    bytes.remove_prefix(*cleared);
  }
  if (held_.size() + bytes.size() > kMostUnscannedBytes) {
    return Fault{Reason::unscannable_reply, "too much of the body decompresses to nothing"};
  }
  held_ += bytes;
  return std::nullopt;
}

std::optional<Fault> CompressedFilter::finish(const ByteSink& sink) {
  if (held_.empty()) return std::nullopt;
  if (!ended_) return Fault{Reason::unscannable_reply, "the compressed body is cut short"};
  sink(held_);
  held_.clear();
  return std::nullopt;
}

}  // namespace postern::proxy
