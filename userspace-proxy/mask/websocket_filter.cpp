#include "userspace-proxy/mask/websocket_filter.hpp"

#include <algorithm>

namespace postern::proxy {
namespace {

// RFC 6455, section 5.2.
constexpr unsigned kFinal = 0x80;
constexpr unsigned kExtensionBits = 0x70;
constexpr unsigned kControl = 0x08;
constexpr unsigned kScrambled = 0x80;
constexpr unsigned kLength16 = 126;
constexpr unsigned kLength64 = 127;
constexpr std::size_t kShortHeader = 2;

constexpr std::size_t kMaxWaiting = 32768;

unsigned byte_at(const std::string& bytes, std::size_t index) {
  return static_cast<unsigned char>(bytes[index]);
}

}  // namespace

// As far as what has been read tells.
std::size_t WebSocketFilter::framing_size() const {
  if (framing_.size() < kShortHeader) return kShortHeader;
  const unsigned length = byte_at(framing_, 1) & ~kScrambled;
  if (length == kLength16) return kShortHeader + 2;
  if (length == kLength64) return kShortHeader + 8;
  return kShortHeader + ((byte_at(framing_, 0) & kControl) != 0 ? length : 0);
}

std::optional<Fault> WebSocketFilter::feed(std::string_view bytes, const ByteSink& sink) {
  const ByteSink to_frames = [this, &sink](std::string_view payload) { send(payload, sink); };
  while (!bytes.empty()) {
    if (remaining_ > 0) {
      const std::string_view part = bytes.substr(0, remaining_);
      bytes.remove_prefix(part.size());
      remaining_ -= part.size();
      payload_taken_ += part.size();
      masker_.feed(part, to_frames);
    } else {
      const std::string_view part = bytes.substr(0, framing_size() - framing_.size());
      bytes.remove_prefix(part.size());
      framing_ += part;
      if (framing_.size() < framing_size()) continue;
      if (auto fault = take_framing(sink)) return fault;
    }
    if (remaining_ == 0 && ends_message_) masker_.finish(to_frames);
  }
  return std::nullopt;
}

std::optional<Fault> WebSocketFilter::take_framing(const ByteSink& sink) {
  const unsigned first = byte_at(framing_, 0);
  const unsigned second = byte_at(framing_, 1);
  if (((first & kExtensionBits) != 0 && undecodable_ == Undecodable::refuse) || (second & kScrambled) != 0) {
    return Fault{Reason::unscannable_reply, "a WebSocket frame is compressed or masked"};
  }
  if (waiting_.size() == kMaxWaiting) {
    return Fault{Reason::unscannable_reply, "too many WebSocket frames stand inside what may be a secret"};
  }
  if ((first & kControl) == 0) {
    ends_message_ = (first & kFinal) != 0;
    remaining_ = second < kLength16 ? second : 0;
    for (std::size_t i = kShortHeader; i < framing_.size(); ++i)
      remaining_ = remaining_ << 8U | byte_at(framing_, i);
  } else if (second >= kLength16) {
    return Fault{Reason::unscannable_reply, "a WebSocket control frame is too long"};
  } else if (const auto masked = masked_copy(secrets_, std::string_view(framing_).substr(kShortHeader))) {
    framing_.replace(kShortHeader, masked->size(), *masked);
    found_in_control_ = true;
  }
  if (payload_sent_ == payload_taken_) {
    sink(framing_);
  } else {
    waiting_.push_back({payload_taken_, framing_});
  }
  framing_.clear();
  return std::nullopt;
}

void WebSocketFilter::send(std::string_view payload, const ByteSink& sink) {
  while (!payload.empty()) {
    const std::string_view part =
        waiting_.empty() ? payload : payload.substr(0, waiting_.front().place - payload_sent_);
    sink(part);
    payload.remove_prefix(part.size());
    payload_sent_ += part.size();
    for (; !waiting_.empty() && waiting_.front().place == payload_sent_; waiting_.pop_front()) {
      sink(waiting_.front().bytes);
    }
  }
}

}  // namespace postern::proxy
