// HTTP/1 reads the same however it is cut, and what is written from it reads back as the same messages.
#include <cassert>
#include <string>
#include <utility>
#include <vector>

#include "userspace-proxy/codec/http1_reader.hpp"
#include "userspace-proxy/codec/http1_writer.hpp"

namespace postern::proxy {
namespace {

using Kind = Http1Reader::Piece::Kind;
using Side = Http1Reader::Side;

struct Reading {
  std::vector<std::string> messages;  // the complete ones
  std::string rewritten;
  bool failed = false;
};

void add_fields(std::string& text, const Fields& fields) {
  for (const auto& [name, value] : fields) {
    assert(is_token(name) && is_field_value(value) && !belongs_to_connection(name));
    text.append(name).append("\n").append(value).append("\n");
  }
}

Reading read(Side side, std::string_view bytes, std::size_t step, std::size_t max_head_bytes) {
  Reading reading;
  Http1Reader reader(side);
  Http1Writer writer([&](std::string_view part) { reading.rewritten += part; });
  std::string message;
  for (;;) {
    const auto piece = reader.next(bytes.substr(0, step), max_head_bytes);
    bytes.remove_prefix(piece.consumed);
    reading.failed = piece.kind == Kind::error;
    if (reading.failed || (piece.kind == Kind::none && bytes.empty())) return reading;
    if (piece.kind == Kind::head) {
      Head& head = reader.head();
      message.append(head.method).append(head.path).append(head.query).append(std::to_string(head.status));
      add_fields(message, head.fields);
      // The pipeline refuses CONNECT, and sets the authority.
      if (side == Side::client && head.path.empty()) return reading;
      head.authority = "a.test";
      if (side == Side::client) writer.write_request(head, true);
      if (side == Side::origin) writer.write_reply(head, true, true);
    } else if (piece.kind == Kind::body) {
      message += piece.body;
      writer.write_body(piece.body);
    } else if (piece.kind == Kind::end) {
      add_fields(message, reader.trailers());
      writer.write_end(reader.trailers());
      reading.messages.push_back(std::exchange(message, {}));
    }
  }
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using postern::proxy::read;
  using postern::proxy::Side;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const Side side : {Side::client, Side::origin}) {
    const auto whole = read(side, bytes, SIZE_MAX, 512);
    const auto singly = read(side, bytes, 1, 512);
    assert(singly.messages == whole.messages && singly.failed == whole.failed);
    const auto again = read(side, whole.rewritten, SIZE_MAX, 4096);
    assert(again.messages == whole.messages && !again.failed);
  }
  return 0;
}
