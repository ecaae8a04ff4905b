#include "userspace-proxy/io/byte_queue.hpp"

#include <cassert>

namespace postern::proxy {
namespace {

// A string doubles as it grows, so only small pieces are joined.
constexpr std::size_t kMaxJoinedBytes = 4096;

}  // namespace

void ByteQueue::append(std::string_view bytes) {
  if (bytes.empty()) return;
  if (!pieces_.empty() && pieces_.back().size() + bytes.size() <= kMaxJoinedBytes) {
    pieces_.back() += bytes;
  } else {
    pieces_.emplace_back(bytes);
  }
  size_ += bytes.size();
}

void ByteQueue::consume(std::size_t size) {
  assert(size <= front().size());
  begin_ += size;
  size_ -= size;
  if (begin_ < pieces_.front().size()) return;
  pieces_.pop_front();
  begin_ = 0;
}

}  // namespace postern::proxy
