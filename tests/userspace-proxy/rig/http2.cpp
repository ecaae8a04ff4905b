#include "tests/userspace-proxy/rig/http2.hpp"

#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>

#include "common/error.hpp"

namespace postern::rig {
namespace {

constexpr std::string_view kPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
constexpr std::size_t kFrameBytes = 16384;
constexpr std::uint8_t kEndStream = 1, kAck = 1, kEndHeaders = 4;

std::uint32_t number_of(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

std::string literal(std::string_view text) {
  std::string bytes(1, static_cast<char>(std::min<std::size_t>(text.size(), 127)));
  if (text.size() >= 127) {
    std::size_t rest = text.size() - 127;
    for (; rest >= 128; rest /= 128) bytes += static_cast<char>(rest % 128 + 128);
    bytes += static_cast<char>(rest);
  }
  return bytes.append(text);
}

}  // namespace

std::string Http2Message::field(std::string_view name) const {
  for (const Headers& block : blocks) {
    for (const auto& [key, value] : block) {
      if (key == name) return value;
    }
  }
  return "";
}

std::string four_bytes(std::uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

std::string frame(FrameType type, std::uint8_t flags, std::uint32_t stream, std::string_view payload) {
  return four_bytes(payload.size()).substr(1) + static_cast<char>(type) + static_cast<char>(flags) +
         four_bytes(stream) + std::string(payload);
}

std::string encode_fields(const Headers& fields) {
  std::string block;
  for (const auto& [name, value] : fields) block += '\0' + literal(name) + literal(value);
  return block;
}

std::string headers_frame(std::uint32_t stream, const Headers& fields, bool end) {
  const std::string block = encode_fields(fields);
  std::string frames;
  for (std::size_t at = 0; at < block.size(); at += kFrameBytes) {
    const int flags =
        (at == 0 && end ? kEndStream : 0) | (at + kFrameBytes >= block.size() ? kEndHeaders : 0);
    frames += frame(at == 0 ? FrameType::headers : FrameType::continuation, flags, stream,
                    block.substr(at, kFrameBytes));
  }
  return frames;
}

Headers operator+(Headers first, const Headers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void offer_http2(Origin& origin) {
  const auto select = [](SSL*, const unsigned char** chosen, unsigned char* length,
                         const unsigned char* offered, unsigned size, void*) {
    if (!std::string_view(reinterpret_cast<const char*>(offered), size).starts_with(kAlpnHttp2))
      return SSL_TLSEXT_ERR_NOACK;
    *chosen = offered + 1;
    *length = 2;
    return SSL_TLSEXT_ERR_OK;
  };
  SSL_CTX_set_alpn_select_cb(origin.context(), select, nullptr);
}

Http2Peer::Http2Peer(Wire wire, Role role, std::uint32_t max_streams) : wire_(std::move(wire)) {
  nghttp2_hd_inflater* inflater = nullptr;
  nghttp2_hd_inflate_new(&inflater);
  inflater_.reset(inflater, nghttp2_hd_inflate_del);
  if (role == Role::origin && wire_.read(kPreface.size()) != kPreface)
    throw Error("that is no HTTP/2 preface");
  wire_.send(std::string(role == Role::client ? kPreface : "") +
             frame(FrameType::settings, 0, 0, std::string("\0\3", 2) + four_bytes(max_streams)) +
             frame(FrameType::window_update, 0, 0, four_bytes(1 << 30)));
  read_frame();  // the other side's settings
}

void Http2Peer::send_head(std::uint32_t stream, const Headers& fields, bool end) {
  wire_.send(headers_frame(stream, fields, end));
}

void Http2Peer::send_body(std::uint32_t stream, std::string_view bytes, bool end) {
  do {
    while (!bytes.empty() && window(stream) <= 0) read_frame();
    const std::string_view part = bytes.substr(0, std::min<std::size_t>(window(stream), kFrameBytes));
    bytes.remove_prefix(part.size());
    credit_[stream] -= part.size();
    credit_[0] -= part.size();
    wire_.send(frame(FrameType::data, end && bytes.empty() ? kEndStream : 0, stream, part));
  } while (!bytes.empty());
}

void Http2Peer::reset(std::uint32_t stream, std::uint32_t code) {
  wire_.send(frame(FrameType::reset, 0, stream, four_bytes(code)));
}

void Http2Peer::go_away(std::uint32_t last_stream) {
  wire_.send(frame(FrameType::goaway, 0, 0, four_bytes(last_stream) + four_bytes(kNoError)));
}

// An answer to a PING overtakes other frames, so it takes two.
void Http2Peer::sync() {
  for (int round = 0; round < 2; ++round) {
    wire_.send(frame(FrameType::ping, 0, 0, "12345678"));
    for (const int before = pongs_; pongs_ == before;) read_frame();
  }
}

void Http2Peer::decode(std::string_view block, Http2Message& message) {
  Headers& fields = message.blocks.emplace_back();
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const auto used =
        nghttp2_hd_inflate_hd2(inflater_.get(), &field, &flags,
                               reinterpret_cast<const std::uint8_t*>(block.data()), block.size(), 1);
    if (used < 0) throw Error("a block of fields does not decode");
    block.remove_prefix(used);
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) == 0) continue;
    fields.emplace_back(std::string(field.name, field.name + field.namelen),
                        std::string(field.value, field.value + field.valuelen));
    if ((field.flags & NGHTTP2_NV_FLAG_NO_INDEX) != 0) message.never_indexed.push_back(fields.back().first);
  }
  nghttp2_hd_inflate_end_headers(inflater_.get());
}

void Http2Peer::read_frame(std::uint32_t awaited) {
  if (awaited != 0 && owed_[awaited] >= 32768)
    wire_.send(frame(FrameType::window_update, 0, awaited, four_bytes(std::exchange(owed_[awaited], 0))));
  if (owed_[0] >= 1 << 29)
    wire_.send(frame(FrameType::window_update, 0, 0, four_bytes(std::exchange(owed_[0], 0))));
  const std::string header = wire_.read(9);
  const auto type = static_cast<FrameType>(header[3]);
  const std::uint8_t flags = header[4];
  const std::uint32_t stream = number_of(header.substr(5));
  const std::string payload = wire_.read(number_of(header.substr(0, 3)));

  Http2Message& message = messages_[stream];
  if (type == FrameType::data || type == FrameType::headers) message.ended = (flags & kEndStream) != 0;
  if (type == FrameType::headers && message.blocks.empty()) {
    new_streams_.push_back(stream);
    message.ended_with_head = message.ended;
  }
  if (type == FrameType::headers || type == FrameType::continuation) {
    block_ += payload;
    (flags & kEndHeaders) != 0 ? decode(std::exchange(block_, {}), message) : read_frame();
  } else if (type == FrameType::data) {
    message.body += payload;
    owed_[stream] += payload.size();
    owed_[0] += payload.size();
  } else if (type == FrameType::reset) {
    message.reset = message.reset.value_or(number_of(payload));
  } else if (type == FrameType::window_update) {
    credit_[stream] += number_of(payload);
  } else if (type == FrameType::goaway) {
    goaways_.emplace_back(number_of(payload.substr(0, 4)), number_of(payload.substr(4, 4)));
  } else if (type == FrameType::ping) {
    ++pongs_;
  } else if (type == FrameType::settings && flags != kAck) {
    for (std::size_t at = 0; at < payload.size(); at += 6) {
      if (number_of(payload.substr(at, 2)) == 4) stream_window_ = number_of(payload.substr(at + 2, 4));
    }
    wire_.send(frame(FrameType::settings, kAck, 0));
  }
}

std::uint32_t Http2Peer::await_request() {
  while (new_streams_.empty()) read_frame();
  const std::uint32_t stream = new_streams_.front();
  new_streams_.pop_front();
  return stream;
}

Http2Message& Http2Peer::await_head(std::uint32_t stream) {
  Http2Message& message = messages_[stream];
  while (message.blocks.empty() && !message.reset) read_frame();
  return message;
}

std::string Http2Peer::await_body(std::uint32_t stream, std::size_t size) {
  Http2Message& message = messages_[stream];
  while (message.body.size() < size && !message.reset && !message.ended) read_frame(stream);
  std::string bytes = message.body.substr(0, size);
  message.body.erase(0, size);
  return bytes;
}

Http2Message& Http2Peer::await_end(std::uint32_t stream) {
  Http2Message& message = messages_[stream];
  while (!message.ended && !message.reset) read_frame(stream);
  return message;
}

std::uint32_t Http2Peer::await_reset(std::uint32_t stream) {
  while (!messages_[stream].reset) read_frame(stream);
  return *messages_[stream].reset;
}

std::pair<std::uint32_t, std::uint32_t> Http2Peer::await_goaway() {
  while (goaways_.empty()) read_frame();
  const auto goaway = goaways_.front();
  goaways_.pop_front();
  return goaway;
}

}  // namespace postern::rig
