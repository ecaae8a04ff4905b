// Drives nghttp2 over a link, for either side; nghttp2 stays behind this header.
//
// nghttp2's callbacks leave their news in a stream and mark it. Marked streams are attended to once
// nghttp2 has returned.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "common/worker/limits.hpp"
#include "userspace-proxy/codec/http2_stream.hpp"
#include "userspace-proxy/io/link.hpp"

struct nghttp2_session;

namespace postern::proxy {

class Http2Session {
 public:
  using Streams = std::list<std::unique_ptr<Http2Stream>>;
  using Acceptor = std::function<std::unique_ptr<Http2Stream>()>;

  // With an acceptor, which makes a stream for each request, the peer is a client; without, an origin.
  // `owner` is scheduled whenever advance() has work.
  Http2Session(Task& owner, Link& link, const Limits& limits, Allowance& allowance, Acceptor acceptor = {});
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Reads, attends to the streams, writes and flushes.
  void advance();
  // No more frames will be read or made. All streams have been told; the link may still hold output.
  bool is_over() const { return over_; }
  // Why, if the peer broke the protocol or a limit. The reasons are worded for a client.
  const Fault& fault() const { return fault_; }
  // Ends it without a word, after which the link is not used again.
  void abandon();

  // Sends GOAWAY. The first lets streams that are on their way arrive, the second lets open ones finish.
  void announce_shutdown();
  void shut_down();
  void terminate(Http2Code code, Fault fault);

  const Streams& streams() const { return streams_; }
  Http2Stream& add(std::unique_ptr<Http2Stream> stream);
  void set_header_limit(std::size_t bytes) { max_header_bytes_ = bytes; }
  bool has_settings() const { return has_settings_; }
  bool within_head() const { return gathering_ != nullptr; }
  // The peer takes nothing while frames for it pile up.
  bool is_backlogged() const;
  // Towards an origin: whether it takes any new stream, and one more now.
  bool takes_requests() const;
  bool has_room() const;

 private:
  friend class Http2Stream;
  struct Callbacks;

  void mark(Http2Stream& stream);
  void wake();
  // Counts a field that a stream is to keep. False if a client's streams keep too much already.
  bool hold(Http2Stream& stream, std::size_t bytes);
  void submit_head(Http2Stream& stream, const Head& head);
  void submit_reset(const Http2Stream& stream, Http2Code code);
  void resume(const Http2Stream& stream);
  Window::Bounds window_bounds() const;
  // Lets the peer send as much as the stream's window has room for, if that is worth a frame.
  void open_window(const Http2Stream& stream);
  void transmit();

  void receive();
  void attend();
  void check(long result);

  Task& owner_;
  Link& link_;
  Allowance& allowance_;
  Acceptor acceptor_;
  nghttp2_session* session_ = nullptr;
  std::size_t max_header_bytes_;
  std::size_t max_held_bytes_;
  std::size_t held_bytes_ = 0;  // by the heads and trailers of all streams
  Fault fault_;
  Http2Stream* gathering_ = nullptr;  // the one whose block of fields is incomplete
  bool has_settings_ = false;
  bool advancing_ = false;
  bool inside_library_ = false;
  bool over_ = false;
  std::vector<Http2Stream*> marked_;
  Streams streams_;
};

}  // namespace postern::proxy
