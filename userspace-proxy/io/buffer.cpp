#include "userspace-proxy/io/buffer.hpp"

#include <cassert>
#include <cstring>

namespace postern::proxy {
namespace {

// Few sizes, so that the allocator can hand the same blocks round.
std::size_t capacity_for(std::size_t size) {
  constexpr std::size_t kSmall = kRecordBytes + 512;
  constexpr std::size_t kLarge = kBurstBytes + 2 * kSmall;
  if (size <= kSmall) return kSmall;
  return size <= kLarge ? kLarge : size + size / 2;
}

}  // namespace

void Buffer::append(std::string_view bytes) {
  if (bytes.empty()) return;
  bytes.copy(prepare(bytes.size()).data(), bytes.size());
  commit(bytes.size());
}

std::span<char> Buffer::prepare(std::size_t size) {
  if (end_ + size > capacity_) {
    const std::string_view held = view();
    if (held.size() + size <= capacity_) {
      std::memmove(bytes_.get(), held.data(), held.size());
    } else {
      const std::size_t capacity = capacity_for(held.size() + size);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity);
      held.copy(larger.get(), held.size());
      bytes_ = std::move(larger);
      capacity_ = capacity;
    }
    begin_ = 0;
    end_ = held.size();
  }
  return {bytes_.get() + end_, size};
}

void Buffer::commit(std::size_t size) {
  assert(end_ + size <= capacity_);
  end_ += size;
  consume(0);
}

void Buffer::consume(std::size_t size) {
  assert(begin_ + size <= end_);
  begin_ += size;
  if (!empty()) return;
  bytes_.reset();
  capacity_ = begin_ = end_ = 0;
}

}  // namespace postern::proxy
