// Masks secrets in the frames that a WebSocket server sends, across the fragments of a message.
#pragma once

#include <cstdint>
#include <deque>

#include "userspace-proxy/mask/masker.hpp"

namespace postern::proxy {

// Frames keep their sizes and order, and none is buffered but a control frame.
class WebSocketFilter final : public BodyFilter {
 public:
  explicit WebSocketFilter(const KnownSecrets& secrets, Undecodable undecodable = Undecodable::refuse)
      : secrets_(secrets), undecodable_(undecodable), masker_(secrets) {}

  std::optional<Fault> feed(std::string_view bytes, const ByteSink& sink) override;
  // What still waits is part of a message that never ended, and is dropped.
  std::optional<Fault> finish(const ByteSink&) override { return std::nullopt; }
  bool found() const override { return masker_.found() || found_in_control_; }

 private:
  // A header or a control frame, which stands after `place` bytes of all messages' payload.
  struct Framing {
    std::uint64_t place;
    std::string bytes;
  };

  std::size_t framing_size() const;
  std::optional<Fault> take_framing(const ByteSink& sink);
  void send(std::string_view payload, const ByteSink& sink);

  const KnownSecrets& secrets_;
  Undecodable undecodable_;
  Masker masker_;
  std::string framing_;          // the part that has been read of the next one
  std::deque<Framing> waiting_;  // behind payload that the masker holds
  std::uint64_t remaining_ = 0;  // of this frame's payload
  std::uint64_t payload_taken_ = 0;
  std::uint64_t payload_sent_ = 0;
  bool ends_message_ = false;
  bool found_in_control_ = false;
};

}  // namespace postern::proxy
