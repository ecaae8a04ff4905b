// HTTP/2 frame by frame, for a test that plays client or origin. Failures throw Error.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/userspace-proxy/rig/wire.hpp"

struct nghttp2_hd_inflater;

namespace postern::rig {

constexpr std::string_view kAlpnHttp2 = "\x02h2";

using Headers = std::vector<std::pair<std::string, std::string>>;

enum class FrameType : std::uint8_t {
  data,
  headers,
  priority,
  reset,
  settings,
  push_promise,
  ping,
  goaway,
  window_update,
  continuation
};

// The codes of RST_STREAM and GOAWAY.
constexpr std::uint32_t kNoError = 0, kProtocolError = 1, kInternalError = 2, kRefusedStream = 7, kCancel = 8,
                        kEnhanceYourCalm = 11, kHttp11Required = 13;

// All that has come on one stream.
struct Http2Message {
  std::vector<Headers> blocks;
  std::string body;
  bool ended = false;
  bool ended_with_head = false;
  std::optional<std::uint32_t> reset;
  std::vector<std::string> never_indexed;  // names

  // From the first block that has it; empty if none does.
  std::string field(std::string_view name) const;
};

std::string four_bytes(std::uint32_t number);
std::string frame(FrameType type, std::uint8_t flags, std::uint32_t stream, std::string_view payload = {});
// Literals, with no check of any kind.
std::string encode_fields(const Headers& fields);
std::string headers_frame(std::uint32_t stream, const Headers& fields, bool end);
Headers operator+(Headers first, const Headers& second);
// Its connections will agree on HTTP/2 if that is offered.
void offer_http2(Origin& origin);

class Http2Peer {
 public:
  enum class Role : std::uint8_t { client, origin };

  // Any handshake must be complete.
  Http2Peer(Wire wire, Role role, std::uint32_t max_streams = 100);

  Wire& wire() { return wire_; }
  void send_head(std::uint32_t stream, const Headers& fields, bool end = false);
  // Waits for the windows to open.
  void send_body(std::uint32_t stream, std::string_view bytes, bool end = false);
  void reset(std::uint32_t stream, std::uint32_t code);
  void go_away(std::uint32_t last_stream);
  // Returns once the other side has answered all that was sent before.
  void sync();
  // What may be sent now.
  std::int64_t window(std::uint32_t stream) { return std::min(stream_window_ + credit_[stream], credit_[0]); }

  // Each reads until it has come. Windows are opened for the stream that is awaited, and no other.
  std::uint32_t await_request();
  Http2Message& await_head(std::uint32_t stream);
  std::string await_body(std::uint32_t stream, std::size_t size);
  // Its end, or its reset.
  Http2Message& await_end(std::uint32_t stream);
  std::uint32_t await_reset(std::uint32_t stream);
  // The last stream and the code.
  std::pair<std::uint32_t, std::uint32_t> await_goaway();

 private:
  void read_frame(std::uint32_t awaited = 0);
  void decode(std::string_view block, Http2Message& message);

  Wire wire_;
  std::shared_ptr<nghttp2_hd_inflater> inflater_;
  std::map<std::uint32_t, Http2Message> messages_;
  std::deque<std::uint32_t> new_streams_;
  std::deque<std::pair<std::uint32_t, std::uint32_t>> goaways_;
  std::map<std::uint32_t, std::int64_t> credit_{{0, 65535}};  // of a stream, beyond its first window
  std::map<std::uint32_t, std::uint32_t> owed_;
  std::int64_t stream_window_ = 65535;
  std::string block_;
  int pongs_ = 0;
};

}  // namespace postern::rig
