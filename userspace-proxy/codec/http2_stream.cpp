#include "userspace-proxy/codec/http2_stream.hpp"

#include <utility>

#include "userspace-proxy/codec/http2_session.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kMaxQueuedOutput = 8192;
// Less than this is queued, so that it can share a frame with the next piece or the stream's end.
constexpr std::size_t kWorthSendingInPlace = 4096;

}  // namespace

Http2Stream::Http2Stream(Http2Session& session)
    : session_(session), window_(session.allowance_, session.window_bounds()) {}

void Http2Stream::mark() {
  if (!std::exchange(marked_, true)) session_.mark(*this);
}

void Http2Stream::send_head(const Head& head) {
  if (news_.closed || was_reset_) return;
  if (!head.is_interim()) output_ended_ = !head.has_body;
  session_.submit_head(*this, head);
}

bool Http2Stream::ready() const {
  return output_.size() < kMaxQueuedOutput;
}

void Http2Stream::resume() {
  if (std::exchange(deferred_, false)) session_.resume(*this);
}

void Http2Stream::on_body(std::string_view bytes) {
  if (bytes.empty() || output_ended_ || news_.closed || was_reset_) return;
  resume();
  if (output_.empty() && bytes.size() >= kWorthSendingInPlace) {
    lent_ = bytes;
    session_.transmit();
    bytes = std::exchange(lent_, {});
    if (news_.closed) return;
    if (!bytes.empty()) resume();
  }
  output_.append(bytes);
  was_full_ = was_full_ || !ready();
  session_.wake();
}

void Http2Stream::on_end(Fields& trailers) {
  if (std::exchange(output_ended_, true)) return;
  for (const auto& [name, value] : trailers) own_trailers_.add(name, value);
  resume();
}

void Http2Stream::reset(Http2Code code) {
  pending_reset_.reset();
  if (id_ != 0 && !news_.closed && !std::exchange(was_reset_, true)) session_.submit_reset(*this, code);
}

void Http2Stream::reset_after_output(Http2Code code) {
  if (head_sent_ && output_.empty()) return reset(code);
  pending_reset_ = code;
}

void Http2Stream::take_body(std::string_view bytes) {
  if (sink_ != nullptr && input_.empty() && sink_->ready()) {
    sink_->on_body(bytes);
    return on_taken(bytes.size());
  }
  input_.append(bytes);
  mark();
}

void Http2Stream::serve_sink() {
  while (sink_ != nullptr && !input_.empty() && sink_->ready()) {
    const std::string_view bytes = input_.front();
    sink_->on_body(bytes);
    input_.consume(bytes.size());
    on_taken(bytes.size());
  }
}

void Http2Stream::drop_input() {
  if (input_.empty()) return;
  const std::size_t dropped = input_.size();
  input_.clear();
  on_taken(dropped);
}

void Http2Stream::on_taken(std::size_t bytes) {
  window_.count(bytes);
  session_.open_window(*this);
}

Fields Http2Stream::take_trailers() {
  Fields trailers = trailers_.take();
  std::erase_if(trailers, [](const Field& field) { return belongs_to_connection(field.name); });
  return trailers;
}

}  // namespace postern::proxy
