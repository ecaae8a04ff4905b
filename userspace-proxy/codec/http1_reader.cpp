// Beast splits heads and trailers once they are complete. Chunks are read here, since its reader puts no
// bound on a chunk's line and asserts on some cuts of the last one.
#include "userspace-proxy/codec/http1_reader.hpp"

#include <algorithm>
#include <charconv>

#include "userspace-proxy/codec/http1_syntax.hpp"

namespace postern::proxy {
namespace {

using Piece = Http1Reader::Piece;
using Kind = Piece::Kind;

constexpr std::string_view kLineEnd = "\r\n";
constexpr std::string_view kTrailersLead = "HTTP/1.1 200 \r\n";
constexpr std::size_t kMaxChunkLineLength = 4096;
constexpr std::size_t kMaxEmptyLineBytes = 8;
constexpr std::size_t kKeptBytes = 4096;
constexpr std::size_t kKeptFields = 64;

void empty_out(std::string& text) {
  text.clear();
  if (text.capacity() > kKeptBytes) text.shrink_to_fit();
}

void empty_out(Head& head) {
  Fields fields = head.fields.capacity() > kKeptFields ? Fields() : std::move(head.fields);
  fields.clear();
  head = {.fields = std::move(fields)};
}

// Extensions are dropped, so all that matters is that none can hide a line's end.
std::optional<std::uint64_t> chunk_size_of(std::string_view line) {
  std::uint64_t size = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), size, 16);
  const std::string_view rest(end, line.end());
  const std::size_t mark = rest.find_first_not_of(" \t");
  const bool well_formed =
      rest.empty() || (mark != std::string_view::npos && rest[mark] == ';' && is_field_value(rest));
  return error == std::errc{} && well_formed ? std::optional(size) : std::nullopt;
}

}  // namespace

void Http1Reader::rest() {
  empty_out(head_text_);
  empty_out(framing_text_);
  empty_out(head_);
  empty_out(trailers_);
}

void Http1Reader::fail(std::string_view problem, bool too_large) {
  state_ = State::failed;
  error_ = {.kind = Kind::error, .problem = problem, .too_large = too_large};
}

Piece Http1Reader::next(std::string_view input, std::size_t max_head_bytes) {
  max_head_bytes_ = max_head_bytes;
  const std::size_t size = input.size();
  Piece piece;
  while (piece.kind == Kind::none && (!input.empty() || state_ == State::end || state_ == State::failed)) {
    piece = step(input);
  }
  piece.consumed = size - input.size();
  return piece;
}

Piece Http1Reader::step(std::string_view& input) {
  switch (state_) {
    case State::between:
      return begin_message(input);
    case State::head:
      return read_head(input);
    case State::body:
    case State::body_until_close:
    case State::chunk:
      return read_body(input);
    case State::chunk_size:
    case State::chunk_end:
      return read_chunk_line(input);
    case State::trailers:
      return read_trailers(input);
    case State::end:
      state_ = State::between;
      return {Kind::end};
    case State::failed:
      break;
  }
  return error_;
}

Piece Http1Reader::begin_message(std::string_view& input) {
  // Old clients send an empty line after a body (RFC 9112, 2.2).
  if (side_ == Side::client && empty_line_bytes_ < kMaxEmptyLineBytes &&
      input[0] == kLineEnd[empty_line_bytes_ % 2]) {
    ++empty_line_bytes_;
    input.remove_prefix(1);
  } else if (empty_line_bytes_ % 2 != 0 || !is_token(input.substr(0, 1))) {
    fail("the bytes are not HTTP/1");
  } else {
    rest();
    empty_line_bytes_ = 0;
    state_ = State::head;
  }
  return {};
}

// True once `text` has gained a whole line.
bool Http1Reader::gather_line(std::string_view& input, std::string& text, std::size_t most) {
  const std::size_t feed = input.find('\n');
  const std::string_view part = feed == std::string_view::npos ? input : input.substr(0, feed + 1);
  if (text.size() + part.size() > most) {
    const bool of_fields = state_ == State::head || state_ == State::trailers;
    fail(of_fields ? "the header fields are too large" : "a chunk's framing is malformed", of_fields);
    return false;
  }
  text += part;
  input.remove_prefix(part.size());
  if (feed == std::string_view::npos) return false;
  if (!text.ends_with(kLineEnd)) fail("a line ends without a carriage return");
  return state_ != State::failed;
}

// True once `text` ends with an empty line.
bool Http1Reader::gather_section(std::string_view& input, std::string& text) {
  while (!input.empty()) {
    if (text.ends_with('\n') && (input[0] == ' ' || input[0] == '\t')) {
      fail("a header field is folded over lines");
      return false;
    }
    if (!gather_line(input, text, max_head_bytes_)) return false;
    if (text.ends_with("\r\n\r\n")) return true;
  }
  return false;
}

Piece Http1Reader::read_head(std::string_view& input) {
  if (!gather_section(input, head_text_)) return {};
  if (side_ == Side::client) {
    traits_ = read_request_head(head_text_, head_);
  } else {
    // Some origins leave out the space before an empty reason phrase.
    constexpr std::size_t kAfterStatus = std::string_view("HTTP/1.1 200").size();
    if (head_text_.find('\r') == kAfterStatus) head_text_.insert(kAfterStatus, 1, ' ');
    traits_ = read_reply_head(head_text_, to_head_request_, head_, may_switch_);
  }
  if (!traits_.problem.empty()) {
    fail(traits_.problem);
    return {};
  }

  remaining_ = head_.length.value_or(0);
  if (!head_.has_body) {
    state_ = head_.is_interim() ? State::between : State::end;
  } else if (traits_.chunked) {
    state_ = State::chunk_size;
  } else {
    state_ = head_.length ? State::body : State::body_until_close;
  }
  return {Kind::head};
}

Piece Http1Reader::read_body(std::string_view& input) {
  std::string_view body = input;
  if (state_ != State::body_until_close) {
    body = input.substr(0, std::min<std::uint64_t>(remaining_, input.size()));
    remaining_ -= body.size();
    if (remaining_ == 0) state_ = state_ == State::chunk ? State::chunk_end : State::end;
  }
  input.remove_prefix(body.size());
  return {.kind = Kind::body, .body = body};
}

Piece Http1Reader::read_chunk_line(std::string_view& input) {
  const bool after_chunk = state_ == State::chunk_end;
  if (!gather_line(input, framing_text_, after_chunk ? kLineEnd.size() : kMaxChunkLineLength)) return {};
  const auto size =
      chunk_size_of(std::string_view(framing_text_).substr(0, framing_text_.size() - kLineEnd.size()));
  framing_text_.clear();
  if (after_chunk) {
    state_ = State::chunk_size;
  } else if (!size) {
    fail("a chunk's framing is malformed");
  } else if (*size > 0) {
    remaining_ = *size;
    state_ = State::chunk;
  } else {
    framing_text_ = kTrailersLead;
    state_ = State::trailers;
  }
  return {};
}

Piece Http1Reader::read_trailers(std::string_view& input) {
  if (!gather_section(input, framing_text_)) return {};
  if (!split_reply(framing_text_, trailers_).problem.empty()) {
    fail("a trailer field is malformed");
    return {};
  }
  std::erase_if(trailers_.fields, [](const Field& field) { return belongs_to_connection(field.name); });
  state_ = State::end;
  return {};
}

}  // namespace postern::proxy
