// Turns the bytes of an HTTP/1 connection into heads, bodies and ends, however they are cut.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "userspace-proxy/codec/http1_head.hpp"

namespace postern::proxy {

class Http1Reader {
 public:
  enum class Side : std::uint8_t { client, origin };  // who sends the bytes

  struct Piece {
    enum class Kind : std::uint8_t { none, head, body, end, error };

    Kind kind = Kind::none;
    std::size_t consumed = 0;
    std::string_view body;  // a view of the input
    std::string_view problem;
    bool too_large = false;
  };

  explicit Http1Reader(Side side) : side_(side) {}

  // Returns `none` only when it has consumed all the input. An interim head has no end. An error is final.
  Piece next(std::string_view input, std::size_t max_head_bytes);

  // Takes the next piece if that is an end which needs no more input.
  bool take_end() { return state_ == State::end && next({}, 0).kind == Piece::Kind::end; }

  void expect_reply_to(std::string_view method, bool offers_upgrade = false) {
    to_head_request_ = method == "HEAD";
    may_switch_ = offers_upgrade;
  }
  // After a request's end: all that follows is a body.
  void switch_protocols() { state_ = State::body_until_close; }
  // Between messages: lets go of the last head, and of its memory if it was large.
  void rest();

  // Both last until the next message begins.
  Head& head() { return head_; }
  Fields& trailers() { return trailers_.fields; }
  bool is_http11() const { return traits_.is_http11; }
  bool keep_alive() const { return traits_.keep_alive; }
  std::uint32_t idle_seconds() const { return traits_.idle_seconds; }
  bool within_head() const { return state_ == State::head; }
  bool ends_with_connection() const { return state_ == State::body_until_close; }

 private:
  enum class State : std::uint8_t {
    between,
    head,
    body,
    body_until_close,
    chunk_size,
    chunk,
    chunk_end,
    trailers,
    end,
    failed
  };

  Piece step(std::string_view& input);
  Piece begin_message(std::string_view& input);
  Piece read_head(std::string_view& input);
  Piece read_body(std::string_view& input);
  Piece read_chunk_line(std::string_view& input);
  Piece read_trailers(std::string_view& input);
  bool gather_line(std::string_view& input, std::string& text, std::size_t most);
  bool gather_section(std::string_view& input, std::string& text);
  void fail(std::string_view problem, bool too_large = false);

  Side side_;
  State state_ = State::between;
  bool to_head_request_ = false;
  bool may_switch_ = false;
  std::size_t max_head_bytes_ = 0;
  std::size_t empty_line_bytes_ = 0;
  std::uint64_t remaining_ = 0;
  std::string head_text_;
  std::string framing_text_;  // a chunk's line, or the trailers
  Head head_;
  Head trailers_;
  Http1Traits traits_;
  Piece error_;
};

}  // namespace postern::proxy
