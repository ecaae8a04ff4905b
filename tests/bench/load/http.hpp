// As much of HTTP/1.1 and HTTP/2 as the load needs, for either end of a connection.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tests/bench/load/wire.hpp"

namespace postern::load {

// A streamed event: "data: ", its time of sending and its number in 20 digits each, then padding.
constexpr std::size_t kEventBytes = 128;

struct Message {
  std::int32_t stream = 0;
  std::string target;  // a request's path, or a reply's status
  std::string key;     // x-api-key
  std::uint64_t body_size = 0;
  bool intact = true;  // the body so far is the body text, or has another type
};

// A request's body: `start`, and then the body text, up to `size` bytes in all.
struct Upload {
  std::string type;
  std::string start;
  std::uint64_t size = 0;
};
constexpr std::string_view kTextType = "text/plain";

class Codec {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // False if the piece is not meant to be of the body text.
    virtual bool on_piece(std::string_view) { return true; }
    virtual void on_message(const Message& message) = 0;
  };

  static std::unique_ptr<Codec> http1(Wire& wire, Listener& listener);
  static std::unique_ptr<Codec> http2(Wire& wire, Listener& listener, bool server);
  virtual ~Codec() = default;

  virtual void read(std::string_view bytes) = 0;
  // A POST if it has a body. Over HTTP/2 it can have none.
  virtual void request(const std::string& host, const std::string& path, const std::string& key,
                       const Upload& body) = 0;
  virtual void reply(const Message& request, const std::string& status, std::uint64_t body) = 0;
};

std::uint64_t number_in(std::string_view text, int base = 10);

}  // namespace postern::load
