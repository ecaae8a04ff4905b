#include "userspace-proxy/io/buffer.hpp"

#include <cassert>

#include "userspace-proxy/process/memory_reserve.hpp"
#include "userspace-proxy/process/spare_blocks.hpp"

namespace postern::proxy {
namespace {

// Few sizes, so that the same spare blocks go round.
std::size_t capacity_for(std::size_t size) {
  constexpr std::size_t kSmall = kRecordBytes + 512;
  constexpr std::size_t kLarge = kBurstBytes + 2 * kSmall;
  if (size <= kSmall) return kSmall;
  return size <= kLarge ? kLarge : size + size / 2;
}

}  // namespace

void Buffer::GiveBack::operator()(char* block) const {
  give_block(block, size);
}

void Buffer::make_room(std::size_t size) {
  const std::string_view held = view();
  if (held.size() + size > capacity_) return move_to_block(capacity_for(held.size() + size));
  std::memmove(bytes_.get(), held.data(), held.size());
  begin_ = 0;
  end_ = held.size();
}

void Buffer::move_to_block(std::size_t capacity) {
  decltype(bytes_) block(static_cast<char*>(allocate_block(capacity)), {capacity});
  end_ = view().copy(block.get(), size());
  begin_ = 0;
  bytes_ = std::move(block);
  capacity_ = capacity;
}

void Buffer::shrink_to_fit() {
  if (capacity_ > size() + 2 * kRecordBytes) move_to_block(size());
}

std::span<char> Buffer::prepare(std::size_t size) {
  if (size > capacity_ - end_) make_room(size);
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
