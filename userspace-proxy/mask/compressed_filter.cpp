#include "userspace-proxy/mask/compressed_filter.hpp"

#include <algorithm>
#include <array>

namespace postern::proxy {
namespace {

constexpr std::size_t kStepBytes = 32768;

void discard(std::string_view) {}

}  // namespace

std::optional<Fault> CompressedFilter::decode(std::string_view bytes, std::optional<std::size_t>& cleared) {
  if (!decoder_) return Fault{Reason::unscannable_reply, "it is compressed in an unknown way"};
  taken_ += bytes.size();
  std::array<char, kStepBytes> output;
  std::string_view input = bytes;
  for (bool more = true; more && !found();) {
    const Decoder::Step step = decoder_->step(input, output);
    if (step.failed) return Fault{Reason::unscannable_reply, "the body does not decompress"};
    produced_ += step.produced;
    if (produced_ > kFreeExpansion + taken_ * kMaxExpansion) {
      return Fault{Reason::unscannable_reply, "the body decompresses to thousands of times its size"};
    }
    decoded_.feed({output.data(), step.produced}, discard);
    if (step.settled && !decoded_.holds_bytes()) cleared = bytes.size() - input.size();
    ended_ = step.ended;
    more = !input.empty() || step.produced == output.size();
  }
  if (encoded_.holds_bytes()) cleared.reset();
  if ((cleared ? bytes.size() - *cleared : held_.size() + bytes.size()) > kMaxUnscannedBytes)
    return Fault{Reason::unscannable_reply, "too much of the body decompresses to nothing"};
  return std::nullopt;
}

std::optional<Fault> CompressedFilter::feed(std::string_view bytes, const ByteSink& sink) {
  if (bytes.empty()) return std::nullopt;
  encoded_.feed(bytes, discard);
  std::optional<std::size_t> cleared;
  std::optional<Fault> fault = decode(bytes, cleared);
  if (found()) return Fault{Reason::secret_in_reply};
  if (fault && undecodable_ == Undecodable::refuse) return fault;
  if (fault) {
    decoder_.reset();
    held_ += bytes;
    const std::size_t ready = held_.size() - std::min(held_.size(), encoded_.held_bytes());
    if (ready > 0) sink(std::string_view(held_).substr(0, ready));
    held_.erase(0, ready);
    return std::nullopt;
  }

  if (cleared) {
    if (!held_.empty()) sink(held_);
    held_ = {};
    if (*cleared > 0) sink(bytes.substr(0, *cleared));
    bytes.remove_prefix(*cleared);
  }
  held_ += bytes;
  return std::nullopt;
}

std::optional<Fault> CompressedFilter::finish(const ByteSink& sink) {
  if (held_.empty()) return std::nullopt;
  if (!ended_ && undecodable_ == Undecodable::refuse)
    return Fault{Reason::unscannable_reply, "the compressed body is cut short"};
  sink(held_);
  held_.clear();
  return std::nullopt;
}

}  // namespace postern::proxy
