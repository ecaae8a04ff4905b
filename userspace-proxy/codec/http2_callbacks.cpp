#include "userspace-proxy/codec/http2_callbacks.hpp"

#include <algorithm>

#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kFrameHeaderBytes = 9;
constexpr std::size_t kBytesAroundField = 4;  // as in HTTP/1, so that one limit means the same in both
// A block past the limit is still decoded, to be answered with 431. One that unpacks to far more is not.
constexpr std::size_t kMaxTimesTheLimit = 4;
constexpr std::size_t kReplyHeadStart = 2 << 20;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// Null once it has been destroyed, which nghttp2's own stream may outlast.
Http2Stream* stream_of(nghttp2_session* session, std::int32_t id) {
  return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(session, id));
}

bool ends_stream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

nghttp2_nv nghttp2_field(std::string_view name, std::string_view value, std::uint8_t flags) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), flags};
}

const nghttp2_session_callbacks* Http2Session::Callbacks::table() {
  static nghttp2_session_callbacks* table = nullptr;
  static const bool kMade = [] {
    if (nghttp2_session_callbacks_new(&table) != 0) return false;
    nghttp2_session_callbacks_set_on_begin_headers_callback(table, begin_fields);
    nghttp2_session_callbacks_set_on_header_callback(table, field);
    // Some versions would drop a field with a forbidden character, and go on.
    nghttp2_session_callbacks_set_on_invalid_header_callback(
        table, [](auto...) -> int { return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; });
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, body);
    nghttp2_session_callbacks_set_on_frame_recv_callback(table, received);
    nghttp2_session_callbacks_set_send_data_callback(table, write_body);
    nghttp2_session_callbacks_set_on_frame_send_callback(table, sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(table, closed);
    return true;
  }();
  return kMade ? table : nullptr;
}

int Http2Session::Callbacks::begin_fields(nghttp2_session* session, const nghttp2_frame* frame,
                                          void* self) noexcept {
  auto& owner = *static_cast<Http2Session*>(self);
  owner.gathering_ = nullptr;
  if (frame->hd.type != NGHTTP2_HEADERS) return 0;
  if (memory_is_short()) return NGHTTP2_ERR_CALLBACK_FAILURE;
  if (frame->headers.cat == NGHTTP2_HCAT_REQUEST && owner.acceptor_) {
    Http2Stream& stream = owner.add(owner.acceptor_());
    stream.id_ = frame->hd.stream_id;
    nghttp2_session_set_stream_user_data(session, stream.id_, &stream);
  }
  owner.gathering_ = stream_of(session, frame->hd.stream_id);
  if (owner.gathering_ != nullptr) owner.gathering_->block_bytes_ = 0;
  return 0;
}

int Http2Session::Callbacks::field(nghttp2_session*, const nghttp2_frame*, const std::uint8_t* name,
                                   std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                                   std::uint8_t, void* self) noexcept {
  auto& owner = *static_cast<Http2Session*>(self);
  Http2Stream* stream = owner.gathering_;
  if (stream == nullptr) return 0;
  // One record can unpack to many times the reserve, so the end of the flow's turn is too late to ask.
  if (memory_is_short()) return NGHTTP2_ERR_CALLBACK_FAILURE;
  stream->block_bytes_ += name_size + value_size + kBytesAroundField;
  if (stream->block_bytes_ > owner.max_header_bytes_) {
    stream->news_.too_large = true;
    const bool far_more = stream->block_bytes_ > kMaxTimesTheLimit * owner.max_header_bytes_;
    return far_more ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
  }
  if (!owner.hold(*stream, name_size + value_size + sizeof(Field))) {
    stream->news_.too_large = true;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }
  FieldBlock& block = stream->news_.has_head ? stream->trailers_ : stream->head_;
  block.add(text_of(name, name_size), text_of(value, value_size));
  return 0;
}

int Http2Session::Callbacks::body(nghttp2_session* session, std::uint8_t, std::int32_t id,
                                  const std::uint8_t* bytes, std::size_t size, void*) noexcept {
  // Only the streams' windows hold the peer back.
  if (nghttp2_session_consume_connection(session, size) != 0) return NGHTTP2_ERR_CALLBACK_FAILURE;
  if (Http2Stream* stream = stream_of(session, id)) stream->take_body(text_of(bytes, size));
  return 0;
}

int Http2Session::Callbacks::received(nghttp2_session* session, const nghttp2_frame* frame,
                                      void* self) noexcept {
  auto& owner = *static_cast<Http2Session*>(self);
  const std::uint8_t type = frame->hd.type;
  owner.gathering_ = nullptr;
  if (type == NGHTTP2_SETTINGS) owner.has_settings_ = true;
  // Our own settings have taken effect, and made the windows of the streams that came before smaller.
  if (type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0) {
    for (const auto& early : owner.streams_) owner.open_window(*early);
  }
  if (type != NGHTTP2_HEADERS && type != NGHTTP2_RST_STREAM && !ends_stream(*frame)) return 0;
  Http2Stream* stream = stream_of(session, frame->hd.stream_id);
  if (stream == nullptr) return 0;

  Http2Stream::News& news = stream->news_;
  if (type == NGHTTP2_HEADERS && !news.has_head) {
    news.has_head = news.too_large || stream->read_head(stream->head_.take());
    if (!news.has_head) stream->head_.clear();
  }
  if (type == NGHTTP2_RST_STREAM) news.reset_by_peer = true;
  if (ends_stream(*frame)) news.ended = true;
  stream->mark();
  return 0;
}

ssize_t Http2Session::Callbacks::offer_body(nghttp2_session* session, std::int32_t id, std::uint8_t*,
                                            std::size_t most, std::uint32_t* flags, nghttp2_data_source*,
                                            void*) noexcept {
  Http2Stream* stream = stream_of(session, id);
  if (stream == nullptr) return NGHTTP2_ERR_DEFERRED;
  const std::size_t held = stream->output_.size() + stream->lent_.size();
  if (held == 0 && !stream->output_ended_) {
    stream->deferred_ = true;
    return NGHTTP2_ERR_DEFERRED;
  }
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (held <= most && stream->output_ended_) {
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (!stream->own_trailers_.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      std::vector<nghttp2_nv> fields;
      for (const auto& [name, value] : stream->own_trailers_.take())
        fields.push_back(nghttp2_field(name, value, NGHTTP2_NV_FLAG_NONE));
      if (nghttp2_submit_trailer(session, id, fields.data(), fields.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
  }
  return static_cast<ssize_t>(std::min(held, most));
}

// Follows offer_body() within one call of nghttp2. No frame is padded.
int Http2Session::Callbacks::write_body(nghttp2_session* session, nghttp2_frame* frame,
                                        const std::uint8_t* header, std::size_t size, nghttp2_data_source*,
                                        void* self) noexcept {
  Link& link = static_cast<Http2Session*>(self)->link_;
  Http2Stream& stream = *stream_of(session, frame->hd.stream_id);
  link.write(text_of(header, kFrameHeaderBytes));
  if (!stream.lent_.empty()) {
    link.write(stream.lent_.substr(0, size));
    stream.lent_.remove_prefix(size);
  } else {
    while (size > 0) {
      const std::string_view piece = stream.output_.front().substr(0, size);
      link.write(piece);
      stream.output_.consume(piece.size());
      size -= piece.size();
    }
    if (stream.was_full_ && stream.ready()) stream.mark();
  }
  return link.congested() ? NGHTTP2_ERR_PAUSE : 0;
}

int Http2Session::Callbacks::sent(nghttp2_session* session, const nghttp2_frame* frame, void* self) noexcept {
  auto& owner = *static_cast<Http2Session*>(self);
  Fault& fault = owner.fault_;
  const std::uint8_t type = frame->hd.type;
  if (type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR &&
      fault.reason == Reason::none) {
    fault = {Reason::bad_request,
             std::string("HTTP/2 ended with ") + nghttp2_http2_strerror(frame->goaway.error_code)};
  }
  if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
  Http2Stream* stream = stream_of(session, frame->hd.stream_id);
  if (stream == nullptr) return 0;
  if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
    stream->window_.take_head_start(kReplyHeadStart);
    owner.open_window(*stream);
  } else if (type == NGHTTP2_HEADERS) {
    // The first field is the status, or else these are trailers.
    stream->head_sent_ = stream->head_sent_ || frame->headers.nva[0].value[0] != '1';
  }
  if (stream->pending_reset_) stream->reset_after_output(*stream->pending_reset_);
  if (ends_stream(*frame)) {
    stream->news_.end_sent = true;
    stream->mark();
  }
  return 0;
}

int Http2Session::Callbacks::closed(nghttp2_session* session, std::int32_t id, std::uint32_t code,
                                    void* self) noexcept {
  auto& owner = *static_cast<Http2Session*>(self);
  Http2Stream* stream = stream_of(session, id);
  if (stream == nullptr) return 0;
  if (owner.gathering_ == stream) owner.gathering_ = nullptr;
  nghttp2_session_set_stream_user_data(session, id, nullptr);
  stream->news_.closed = true;
  stream->news_.code = static_cast<Http2Code>(code);
  stream->output_.clear();
  stream->mark();
  return 0;
}

}  // namespace postern::proxy
