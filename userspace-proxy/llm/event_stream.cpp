#include "userspace-proxy/llm/event_stream.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "common/base64.hpp"
#include "userspace-proxy/json/syntax.hpp"

namespace postern::proxy::llm {
namespace {

// A message is its size, the size of its headers and a checksum; the headers; the payload; and a checksum.
constexpr std::size_t kPreludeBytes = 12, kChecksumBytes = 4;

std::size_t size_at(std::string_view message, std::size_t offset) {
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(message.data()) + offset);
}

void read_payload(std::string_view payload, const std::function<void(std::string_view)>& on_event) {
  if (find_json_flaw(payload)) return;
  for (Children each(Json::root_of(payload)); each.next();) {
    if (each.key() == "bytes") return on_event(from_base64(each.value().string(SIZE_MAX)).value_or(""));
  }
  on_event(payload);
}

}  // namespace

void EventStreamReader::feed(std::string_view bytes, const std::function<void(std::string_view)>& on_event) {
  while (!bytes.empty()) {
    if (to_skip_ > 0) {
      const std::size_t skipped = std::min(to_skip_, bytes.size());
      bytes.remove_prefix(skipped);
      to_skip_ -= skipped;
      continue;
    }
    const std::size_t wanted = message_.size() < kPreludeBytes ? kPreludeBytes : size_at(message_, 0);
    const std::string_view piece = bytes.substr(0, wanted - message_.size());
    message_ += piece;
    bytes.remove_prefix(piece.size());
    if (message_.size() < wanted) return;

    const std::size_t size = size_at(message_, 0), start = kPreludeBytes + size_at(message_, 4);
    if (size < start + kChecksumBytes) {
      to_skip_ = SIZE_MAX;
    } else if (size > kMaxMessageBytes) {
      to_skip_ = size - kPreludeBytes;
    } else if (message_.size() < size) {
      continue;
    } else {
      read_payload(std::string_view(message_).substr(start, size - start - kChecksumBytes), on_event);
    }
    message_.clear();
  }
}

}  // namespace postern::proxy::llm
