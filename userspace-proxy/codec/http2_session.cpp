#include "userspace-proxy/codec/http2_session.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "userspace-proxy/codec/http2_callbacks.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::proxy {
namespace {

constexpr std::uint32_t kMinStreamWindow = 32U << 10U;
constexpr std::uint32_t kMaxClientWindow = 512U << 10U;  // a client is on loopback, so this is plenty
constexpr std::uint32_t kMaxOriginWindow = 16U << 20U;
constexpr std::int32_t kConnectionWindow = 1 << 30;
constexpr std::size_t kMaxWaitingFrames = 1024;
constexpr std::size_t kMaxOriginStreams = 1024;
constexpr std::size_t kSpareContinuations = 8;
constexpr std::size_t kHeldBytesPerMiB = 65536;  // of the worker's memory
// A head of the shortest fields takes nearly this many times its size.
constexpr std::size_t kMinHeldTimesTheLimit = 8;

nghttp2_session* make_session(const nghttp2_session_callbacks* callbacks, bool of_client,
                              const Limits& limits, void* self) {
  nghttp2_option* option = nullptr;
  if (callbacks == nullptr || nghttp2_option_new(&option) != 0) return nullptr;
  nghttp2_option_set_no_auto_window_update(option, 1);
  nghttp2_option_set_no_closed_streams(option, 1);
  // Real origins send such blanks, and HTTP/1 allows them. They are trimmed.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
  nghttp2_option_set_max_continuations(option, limits.header_bytes / kRecordBytes + kSpareContinuations);
  // Every head has been held to a limit where it came in.
  nghttp2_option_set_max_send_header_block_length(option, INT32_MAX);
  // Http2Client has a limit of its own, which also counts the resets that a client provokes.
  nghttp2_option_set_stream_reset_rate_limit(option, UINT32_MAX, UINT32_MAX);
  nghttp2_session* session = nullptr;
  const int result = of_client ? nghttp2_session_server_new2(&session, callbacks, self, option)
                               : nghttp2_session_client_new2(&session, callbacks, self, option);
  nghttp2_option_del(option);
  return result == 0 ? session : nullptr;
}

Fault fault_for(int error) {
  switch (error) {
    case NGHTTP2_ERR_NOMEM:
    case NGHTTP2_ERR_CALLBACK_FAILURE:
      return {Reason::memory_limit};
    case NGHTTP2_ERR_FLOODED:
      return {Reason::frame_flood, "too many PING or SETTINGS frames await their answers"};
    case NGHTTP2_ERR_TOO_MANY_CONTINUATIONS:
      return {Reason::frame_flood, "a head came in too many CONTINUATION frames"};
    default:
      return {Reason::bad_request, nghttp2_strerror(error)};
  }
}

}  // namespace

Http2Session::Http2Session(Task& owner, Link& link, const Limits& limits, Allowance& allowance,
                           Acceptor acceptor)
    : owner_(owner),
      link_(link),
      allowance_(allowance),
      acceptor_(std::move(acceptor)),
      max_header_bytes_(limits.header_bytes),
      max_held_bytes_(limits.memory_mib * kHeldBytesPerMiB) {
  session_ = make_session(Callbacks::table(), acceptor_ != nullptr, limits, this);
  if (session_ == nullptr) {
    check(NGHTTP2_ERR_NOMEM);
    return;
  }
  const std::array<nghttp2_settings_entry, 2> settings{
      {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kMinStreamWindow},
       acceptor_ ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits.streams}
                 : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  check(nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size()));
  if (!over_) check(nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kConnectionWindow));
}

Http2Session::~Http2Session() {
  over_ = true;
  streams_.clear();
  nghttp2_session_del(session_);
}

void Http2Session::check(long result) {
  if (result >= 0 || nghttp2_is_fatal(static_cast<int>(result)) == 0 || over_) return;
  fault_ = fault_for(static_cast<int>(result));
  abandon();
}

void Http2Session::abandon() {
  if (std::exchange(over_, true)) return;
  gathering_ = nullptr;
  for (const auto& stream : streams_) {
    if (std::exchange(stream->news_.closed, true)) continue;
    stream->news_.connection_lost = true;
    stream->output_.clear();
    if (stream->id_ != 0) nghttp2_session_set_stream_user_data(session_, stream->id_, nullptr);
    stream->mark();
  }
  wake();
}

void Http2Session::announce_shutdown() {
  if (!over_) check(nghttp2_submit_shutdown_notice(session_));
  wake();
}

void Http2Session::shut_down() {
  if (over_) return;
  check(nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(session_),
                              NGHTTP2_NO_ERROR, nullptr, 0));
  wake();
}

void Http2Session::terminate(Http2Code code, Fault fault) {
  if (over_ || fault_.reason != Reason::none) return;
  fault_ = std::move(fault);
  check(nghttp2_session_terminate_session(session_, static_cast<std::uint32_t>(code)));
  transmit();
  abandon();
}

bool Http2Session::is_backlogged() const {
  return !over_ && link_.congested() && nghttp2_session_get_outbound_queue_size(session_) > kMaxWaitingFrames;
}

bool Http2Session::takes_requests() const {
  return !over_ && nghttp2_session_check_request_allowed(session_) != 0;
}

bool Http2Session::has_room() const {
  return has_settings_ && takes_requests() && streams_.size() < kMaxOriginStreams &&
         streams_.size() <
             nghttp2_session_get_remote_settings(session_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

Http2Stream& Http2Session::add(std::unique_ptr<Http2Stream> stream) {
  Http2Stream& added = *stream;
  added.entry_ = streams_.insert(streams_.end(), std::move(stream));
  if (over_) {
    added.news_.closed = added.news_.connection_lost = true;
    added.mark();
  }
  return added;
}

void Http2Session::mark(Http2Stream& stream) {
  marked_.push_back(&stream);
  wake();
}

void Http2Session::wake() {
  if (!advancing_) owner_.schedule();
}

bool Http2Session::hold(Http2Stream& stream, std::size_t bytes) {
  if (!acceptor_) return true;
  if (held_bytes_ + bytes > std::max(max_held_bytes_, kMinHeldTimesTheLimit * max_header_bytes_))
    return false;
  held_bytes_ += bytes;
  stream.held_bytes_ += bytes;
  return true;
}

void Http2Session::submit_head(Http2Stream& stream, const Head& head) {
  // An indexed credential would stay in the connection's table, where guesses could be measured against it.
  const std::uint8_t flags = acceptor_ ? NGHTTP2_NV_FLAG_NONE : NGHTTP2_NV_FLAG_NO_INDEX;
  const std::string status = std::to_string(head.status);
  const std::string length = std::to_string(head.length.value_or(0));
  std::string target;
  std::vector<nghttp2_nv> fields;
  fields.reserve(head.fields.size() + 6);
  if (acceptor_) {
    fields.push_back(nghttp2_field(":status", status, flags));
  } else {
    if (!head.query.empty()) target.append(head.path).append(head.query);
    fields.push_back(nghttp2_field(":method", head.method, NGHTTP2_NV_FLAG_NONE));
    fields.push_back(nghttp2_field(":scheme", link_.tls() ? "https" : "http", NGHTTP2_NV_FLAG_NONE));
    fields.push_back(nghttp2_field(":authority", head.authority, NGHTTP2_NV_FLAG_NONE));
    fields.push_back(nghttp2_field(":path", target.empty() ? head.path : target, flags));
    if (head.accepts_trailers) fields.push_back(nghttp2_field("te", "trailers", NGHTTP2_NV_FLAG_NONE));
  }
  for (const auto& [name, value] : head.fields)
    fields.push_back(nghttp2_field(name, trim_blanks(value), flags));
  if (head.length) fields.push_back(nghttp2_field("content-length", length, flags));

  const nghttp2_data_provider provider{.read_callback = Callbacks::offer_body};
  const nghttp2_data_provider* body = head.has_body ? &provider : nullptr;
  std::int32_t result = 0;
  if (!acceptor_) {
    result = nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(), body, &stream);
    stream.id_ = std::max(result, 0);
  } else if (head.is_interim()) {
    result = nghttp2_submit_headers(session_, NGHTTP2_FLAG_NONE, stream.id_, nullptr, fields.data(),
                                    fields.size(), nullptr);
  } else {
    result = nghttp2_submit_response(session_, stream.id_, fields.data(), fields.size(), body);
  }
  ::explicit_bzero(target.data(), target.size());
  check(result);
  if (result < 0) abandon();
  wake();
}

void Http2Session::submit_reset(const Http2Stream& stream, Http2Code code) {
  check(nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream.id_, static_cast<std::uint32_t>(code)));
  wake();
}

void Http2Session::resume(const Http2Stream& stream) {
  if (stream.news_.closed) return;
  check(nghttp2_session_resume_data(session_, stream.id_));
  wake();
}

Window::Bounds Http2Session::window_bounds() const {
  return {kMinStreamWindow, acceptor_ ? kMaxClientWindow : kMaxOriginWindow};
}

void Http2Session::open_window(const Http2Stream& stream) {
  if (stream.id_ == 0 || stream.news_.closed || stream.news_.ended) return;
  // Negative if the peer had sent more than the first window before it heard how small that is.
  const std::int32_t credit = nghttp2_session_get_stream_effective_local_window_size(session_, stream.id_) -
                              nghttp2_session_get_stream_effective_recv_data_length(session_, stream.id_);
  const auto size = static_cast<std::int32_t>(stream.window_.size());
  const std::int32_t room = size - static_cast<std::int32_t>(stream.backlog()) - credit;
  if (room >= size / 2) check(nghttp2_submit_window_update(session_, NGHTTP2_FLAG_NONE, stream.id_, room));
}

void Http2Session::transmit() {
  if (std::exchange(inside_library_, true)) return;
  // After a fault there is no later turn in which to send the GOAWAY.
  while (!over_ && (!link_.congested() || fault_.reason != Reason::none)) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    check(size);
    if (size <= 0) break;
    link_.write({reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size)});
  }
  inside_library_ = false;
}

void Http2Session::receive() {
  while (!over_ && !is_backlogged()) {
    const std::string_view input = link_.input();
    if (input.empty()) {
      if (link_.ending() != Link::Ending::open) abandon();
      return;
    }
    // A record at a time, so that what it brings is acted on before more can pile up.
    const std::size_t size = std::min(input.size(), kRecordBytes);
    inside_library_ = true;
    check(nghttp2_session_mem_recv(session_, reinterpret_cast<const std::uint8_t*>(input.data()), size));
    inside_library_ = false;
    link_.consume(size);
    // A stream that nghttp2 has found malformed closes when its reset is made, and then goes no further.
    transmit();
    attend();
  }
}

void Http2Session::attend() {
  for (std::size_t next = 0; next < marked_.size();) {
    // One record can bring hundreds of requests, and each takes memory to begin or to refuse.
    if (acceptor_ && !over_ && memory_is_short()) check(NGHTTP2_ERR_NOMEM);
    Http2Stream& stream = *marked_[next++];
    stream.marked_ = false;
    stream.done_ = stream.done_ || !stream.attend();
    if (!stream.done_ || stream.marked_) continue;
    if (gathering_ == &stream) gathering_ = nullptr;
    if (stream.id_ != 0 && !stream.news_.closed)
      nghttp2_session_set_stream_user_data(session_, stream.id_, nullptr);
    held_bytes_ -= stream.held_bytes_;
    streams_.erase(stream.entry_);
  }
  marked_.clear();
}

void Http2Session::advance() {
  advancing_ = true;
  attend();
  receive();
  do {
    attend();
    transmit();
  } while (!marked_.empty());
  if (!over_) {
    const bool held_back = link_.congested();
    link_.flush();
    if (held_back && !link_.congested()) owner_.schedule();
    // What an origin sent before it stopped taking bytes is still read; the end of its input follows.
    if ((link_.output_failed() && acceptor_) ||
        (nghttp2_session_want_read(session_) == 0 && nghttp2_session_want_write(session_) == 0)) {
      abandon();
      attend();
    }
  }
  advancing_ = false;
}

}  // namespace postern::proxy
