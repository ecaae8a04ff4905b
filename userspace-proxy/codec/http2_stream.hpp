// One stream of an HTTP/2 connection, as far as it is the same towards a client and towards an origin.
//
// What the peer sends is handed on only as fast as the sink takes it, and only then is the peer's window
// opened again. So flow control reaches from end to end, and a stalled stream holds up no other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "userspace-proxy/codec/http2_head.hpp"
#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/io/allowance.hpp"
#include "userspace-proxy/io/byte_queue.hpp"

namespace postern::proxy {

class Http2Session;

// RFC 9113, section 7. A peer may send any other number.
enum class Http2Code : std::uint32_t {
  no_error = 0,
  protocol_error = 1,
  internal_error = 2,
  refused_stream = 7,
  cancel = 8,
  enhance_your_calm = 11,
  http_1_1_required = 13,
};

class Http2Stream : public Stream {
 public:
  explicit Http2Stream(Http2Session& session);

  void on_body(std::string_view bytes) final;
  void on_end(Fields& trailers) override;
  bool ready() const final;
  void on_ready() final { mark(); }

  std::size_t backlog() const { return input_.size(); }

 protected:
  // What has come from the peer, or become of the connection.
  struct News {
    bool has_head = false;
    bool ended = false;
    bool too_large = false;  // its head or its trailers
    bool end_sent = false;
    bool closed = false;  // nghttp2 is done with it
    bool reset_by_peer = false;
    bool connection_lost = false;
    Http2Code code = Http2Code::no_error;
  };

  // A block of fields before the trailers is complete. Returns false for an interim head. This is the one
  // call that comes from inside nghttp2.
  virtual bool read_head(Fields fields) = 0;
  // Acts on the news. False once the stream can be destroyed.
  virtual bool attend() = 0;

  Http2Session& session() const { return session_; }
  const News& news() const { return news_; }
  void mark();

  // Sends a request or a reply.
  void send_head(const Head& head);
  void reset(Http2Code code);
  void reset_after_output(Http2Code code);

  // Without a sink, input waits.
  void set_sink(Stream* sink) { sink_ = sink; }
  // Hands on what the sink takes of the body.
  void serve_sink();
  // True once after each time that it has not been ready().
  bool has_regained_room() { return ready() && std::exchange(was_full_, false); }
  void drop_input();
  bool has_trailers() const { return !trailers_.empty(); }
  // Neither body nor trailers have come, and none will.
  bool ended_bare() const { return news_.ended && input_.empty() && !has_trailers(); }
  Fields take_trailers();

 private:
  friend class Http2Session;

  void take_body(std::string_view bytes);
  void on_taken(std::size_t bytes);
  void resume();

  Http2Session& session_;
  std::list<std::unique_ptr<Http2Stream>>::iterator entry_;
  std::int32_t id_ = 0;
  News news_;

  FieldBlock head_;
  FieldBlock trailers_;
  std::size_t block_bytes_ = 0;
  std::size_t held_bytes_ = 0;  // its share of the session's
  ByteQueue input_;
  Window window_;  // bounds the input, with what the peer may still send
  Stream* sink_ = nullptr;

  ByteQueue output_;
  std::string_view lent_;  // output that is sent from the caller's memory, within on_body()
  FieldBlock own_trailers_;
  std::optional<Http2Code> pending_reset_;
  bool head_sent_ = false;
  bool output_ended_ = false;
  bool deferred_ = false;
  bool was_full_ = false;
  bool was_reset_ = false;

  bool marked_ = false;
  bool done_ = false;
};

}  // namespace postern::proxy
