#include <nghttp2/nghttp2.h>

#include <array>
#include <unordered_map>

#include "common/error.hpp"
#include "tests/bench/load/http.hpp"

namespace postern::load {
namespace {

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

nghttp2_nv field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

class Http2 final : public Codec {
 public:
  Http2(Wire& wire, Listener& listener, bool server) : wire_(wire), listener_(listener) {
    nghttp2_session_callbacks* callbacks = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    const int failed =
        (server ? nghttp2_session_server_new : nghttp2_session_client_new)(&session_, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    if (failed != 0) throw std::bad_alloc();
    const nghttp2_settings_entry streams{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 100};
    nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, &streams, 1);
    nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, 1 << 30);
  }
  Http2(const Http2&) = delete;
  Http2& operator=(const Http2&) = delete;
  ~Http2() override { nghttp2_session_del(session_); }

  void read(std::string_view bytes) override {
    if (nghttp2_session_mem_recv(session_, reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                 bytes.size()) < 0)
      throw Error("the peer's HTTP/2 is malformed");
    for (const Message& message : std::exchange(complete_, {})) listener_.on_message(message);
    write();
  }

  void request(const std::string& host, const std::string& path, const std::string& key,
               const Upload&) override {
    const std::array fields{
        field(":method", "GET"), field(":scheme", "https"),           field(":authority", host),
        field(":path", path),    field("user-agent", "postern-load"), field("accept", "*/*"),
        field("x-api-key", key)};
    nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), nullptr, nullptr);
    write();
  }

  void reply(const Message& request, const std::string& status, std::uint64_t body) override {
    const std::string length = std::to_string(body);
    const std::array fields{field(":status", status), field("server", "postern-load"),
                            field("cache-control", "no-store"), field("content-type", "text/plain"),
                            field("content-length", length)};
    bodies_[request.stream] = {0, body};
    const nghttp2_data_provider provider{.source = {}, .read_callback = read_body};
    nghttp2_submit_response(session_, request.stream, fields.data(), fields.size(), &provider);
  }

 private:
  static Http2& of(void* self) { return *static_cast<Http2*>(self); }

  static int on_field(nghttp2_session*, const nghttp2_frame* frame, const std::uint8_t* name,
                      std::size_t name_size, const std::uint8_t* value, std::size_t size, std::uint8_t,
                      void* self) {
    Message& message = of(self).messages_[frame->hd.stream_id];
    const std::string_view which = text_of(name, name_size);
    if (which == ":path" || which == ":status") message.target = text_of(value, size);
    if (which == "x-api-key") message.key += text_of(value, size);
    return 0;
  }

  static int on_data(nghttp2_session*, std::uint8_t, std::int32_t stream, const std::uint8_t* bytes,
                     std::size_t size, void* self) {
    Message& message = of(self).messages_[stream];
    if (!is_body_text(message.body_size, text_of(bytes, size))) message.intact = false;
    message.body_size += size;
    return 0;
  }

  static int on_frame(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    const nghttp2_frame_hd& head = frame->hd;
    const bool ends = (head.type == NGHTTP2_HEADERS || head.type == NGHTTP2_DATA) &&
                      (head.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (!ends && head.type != NGHTTP2_RST_STREAM) return 0;
    Message& message = of(self).complete_.emplace_back(std::move(of(self).messages_[head.stream_id]));
    of(self).messages_.erase(head.stream_id);
    message.stream = head.stream_id;
    message.intact = message.intact && ends;
    return 0;
  }

  static ssize_t read_body(nghttp2_session*, std::int32_t stream, std::uint8_t* target, std::size_t room,
                           std::uint32_t* flags, nghttp2_data_source*, void* self) {
    auto& [sent, size] = of(self).bodies_[stream];
    const std::size_t copied = body_text(sent, size - sent).copy(reinterpret_cast<char*>(target), room);
    sent += copied;
    if (sent == size) {
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      of(self).bodies_.erase(stream);
    }
    return static_cast<ssize_t>(copied);
  }

  void write() {
    const std::uint8_t* bytes = nullptr;
    for (ssize_t size = 0; (size = nghttp2_session_mem_send(session_, &bytes)) > 0;)
      wire_.send(text_of(bytes, size));
  }

  Wire& wire_;
  Listener& listener_;
  nghttp2_session* session_ = nullptr;
  std::unordered_map<std::int32_t, Message> messages_;
  std::vector<Message> complete_;
  std::unordered_map<std::int32_t, std::pair<std::uint64_t, std::uint64_t>> bodies_;
};

}  // namespace

std::unique_ptr<Codec> Codec::http2(Wire& wire, Listener& listener, bool server) {
  return std::make_unique<Http2>(wire, listener, server);
}

}  // namespace postern::load
