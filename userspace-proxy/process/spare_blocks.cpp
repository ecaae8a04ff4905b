#include "userspace-proxy/process/spare_blocks.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>

namespace postern::proxy {
namespace {

// Its list is not in the blocks, so a stray write to a free one cannot choose what is handed out next.
struct Shelf {
  std::uint32_t bytes = 0;
  std::uint16_t most = 0;
  std::uint16_t count = 0;
  std::array<void*, 31> blocks{};
};

// malloc() adds a word to a size, and rounds up to 16 bytes. So these sizes waste nothing more.
constexpr std::size_t kSmallShelves = 32;
constexpr std::size_t kSmallStep = 16;
constexpr std::size_t kSmallest = 24;

// The last two are for a record, and for a burst of records. All hold 1.3 MiB when full.
constinit auto shelves = [] {
  std::array<Shelf, kSmallShelves + 2> all{};
  for (std::size_t place = 0; place < kSmallShelves; ++place)
    all[place] = {static_cast<std::uint32_t>(kSmallest + place * kSmallStep), 31};
  all[kSmallShelves] = {17 << 10, 31};
  all[kSmallShelves + 1] = {145 << 10, 4};
  return all;
}();
bool keeps_spares = false;

// The shelf whose blocks are as large as `size`, or a little larger.
Shelf* shelf_for(std::size_t size) {
  constexpr std::size_t kMaxWaste = 1024;
  if (!keeps_spares) return nullptr;
  if (size <= shelves[kSmallShelves - 1].bytes)
    return &shelves[(std::max(size, kSmallest) - kSmallest + kSmallStep - 1) / kSmallStep];
  for (Shelf& shelf : std::span(shelves).subspan(kSmallShelves)) {
    if (size <= shelf.bytes) return size + kMaxWaste >= shelf.bytes ? &shelf : nullptr;
  }
  return nullptr;
}

}  // namespace

void keep_spare_blocks() {
  // The sanitizer must see each free.
#if !__has_feature(address_sanitizer)
  keeps_spares = true;
#endif
}

void* take_block(std::size_t size) {
  Shelf* shelf = shelf_for(size);
  if (shelf == nullptr) return std::malloc(size);
  return shelf->count > 0 ? shelf->blocks[--shelf->count] : std::malloc(shelf->bytes);
}

void give_block(void* block, std::size_t size) {
  Shelf* shelf = shelf_for(size);
  if (shelf == nullptr || shelf->count == shelf->most) return std::free(block);
  shelf->blocks[shelf->count++] = block;
}

bool free_spare_blocks() {
  bool freed = false;
  for (Shelf& shelf : shelves) {
    for (; shelf.count > 0; freed = true) std::free(shelf.blocks[--shelf.count]);
  }
  return freed;
}

}  // namespace postern::proxy
