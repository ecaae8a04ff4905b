// Frames messages, with their version and descriptors, on a Unix stream socket.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"
#include "common/error.hpp"
#include "common/secret.hpp"

namespace postern {

constexpr std::uint16_t kMessageVersion = 1;

// common/worker/messages.hpp describes all but `request`.
enum class MessageType : std::uint8_t { spawn = 1, configure, drain, done, failed, wake, demand, request };

struct Message {
  MessageType type{};
  Secret body;
  std::vector<Descriptor> descriptors;
};

// The peer speaks another version of the messages.
class VersionMismatch : public Error {
 public:
  using Error::Error;
};

// Every call throws Error if the peer has gone, breaks the framing, passes a bound or misses the deadline.
// A frame is {u16 version, u16 type, u32 length} in host byte order, then the body. The version comes
// first in every version.
class Channel {
 public:
  struct Bounds {
    std::size_t body_bytes = 0;
    std::size_t descriptors = 0;  // with 0, any that the peer sends are never installed
  };

  Channel(Descriptor socket, Bounds incoming);

  int fd() const { return socket_.get(); }
  void send(MessageType type, std::string_view body, std::chrono::milliseconds timeout,
            std::span<const int> descriptors = {});
  // Never blocks, and never reads past the message that it returns.
  std::optional<Message> try_receive();
  Message receive(std::chrono::milliseconds timeout);

  // For a sender with a queue of its own. try_send() returns how many bytes the socket took.
  static std::string header_for(MessageType type, std::string_view body);
  std::size_t try_send(std::string_view bytes, std::span<const int> descriptors) const;

  // For a sender that must never block, and sends no secret. Not to be mixed with send().
  void enqueue(MessageType type, std::string_view body);
  // Writes what the socket takes, and returns whether nothing is left.
  bool flush();

 private:
  static constexpr std::size_t kHeaderBytes = 8;

  struct Wipe {
    std::size_t size;
    void operator()(char* bytes) const;
  };

  bool fill(std::span<char> target, std::size_t& filled);
  void begin_body();

  Descriptor socket_;
  Bounds incoming_;
  std::array<char, kHeaderBytes> header_{};
  std::size_t header_filled_ = 0;
  Message partial_;
  std::unique_ptr<char, Wipe> body_{nullptr, Wipe{0}};
  std::size_t body_filled_ = 0;
  std::string outbox_;
};

}  // namespace postern
