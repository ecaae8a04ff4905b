// Frames messages as HTTP/1, from their parts: no byte of framing is ever copied from the other side.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

class Http1Writer {
 public:
  using Output = std::function<void(std::string_view)>;

  explicit Http1Writer(Output output) : output_(std::move(output)) {}

  // The head's authority becomes the Host field.
  void write_request(const Head& request, bool keep_alive);
  // An HTTP/1.0 client gets no interim reply and no chunks. Returns whether the connection can be kept.
  bool write_reply(const Head& reply, bool to_http11, bool keep_alive);
  void write_body(std::string_view bytes);
  void write_end(const Fields& trailers);

  // Whether only the end of the connection marks the end of this body.
  bool ends_with_connection() const { return framing_ == Framing::until_close; }

 private:
  enum class Framing : std::uint8_t { counted, chunked, until_close };

  void write_framing(const Head& head, bool may_chunk);
  void write_fields(const Fields& fields);
  void write_with_one_cookie(const Fields& fields);
  void write_upgrade(std::string_view protocol);
  void write_number(std::uint64_t number, int base);

  Output output_;
  Framing framing_ = Framing::counted;
};

}  // namespace postern::proxy
