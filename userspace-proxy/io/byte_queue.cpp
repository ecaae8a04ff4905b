#include "userspace-proxy/io/byte_queue.hpp"

#include <cassert>

#include "userspace-proxy/io/buffer.hpp"

namespace postern::proxy {

void ByteQueue::append(std::string_view bytes) {
  if (bytes.empty()) return;
  if (!pieces_.empty() && pieces_.back().size() + bytes.size() <= kRecordBytes) {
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
