#include "userspace-proxy/process/memory_reserve.hpp"

#include <malloc.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

#include "common/error.hpp"
#include "userspace-proxy/process/spare_blocks.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
// Buffers come and go with every burst; without slack the heap would shrink and grow each time.
constexpr int kHeapSlackBytes = 4 << 20;

// The blocks are never written, so they count against RLIMIT_DATA and cost no pages.
struct Reserve {
  std::array<void*, 8> blocks{};
  std::size_t spent = 0;  // the first so many are gone
  bool kept = false;
};
Reserve reserve;

[[gnu::cold, gnu::noinline]] bool spend_block() {
  if (free_spare_blocks()) return true;
  if (!reserve.kept || reserve.spent == reserve.blocks.size()) return false;
  std::free(reserve.blocks[reserve.spent++]);
  return true;
}

void* take_or_spend(std::size_t size) {
  for (;;) {
    void* memory = take_block(size);
    if (memory != nullptr || !spend_block()) return memory;
  }
}

// OpenSSL frees a block without saying its size, so this stands before each.
struct alignas(std::max_align_t) Label {
  static constexpr std::uint64_t kInUse = 0x706f737465726e21;

  std::size_t size;
  std::uint64_t state;
};

[[gnu::flatten]] void* allocate(std::size_t size, const char*, int) {
  void* block = size > PTRDIFF_MAX ? nullptr : take_or_spend(sizeof(Label) + size);
  return block == nullptr ? nullptr : new (block) Label{size, Label::kInUse} + 1;
}

// A spare block never reaches free(), which would have noticed these faults.
Label& label_of(void* memory) {
  Label& label = static_cast<Label*>(memory)[-1];
  if (label.state != Label::kInUse) std::abort();
  return label;
}

[[gnu::flatten]] void release(void* memory, const char*, int) {
  if (memory == nullptr) return;
  Label& label = label_of(memory);
  // The compiler would drop a plain store to a block that is about to be freed.
  static_cast<volatile std::uint64_t&>(label.state) = 0;
  give_block(&label, sizeof(Label) + label.size);
}

void* reallocate(void* old, std::size_t size, const char* file, int line) {
  if (old == nullptr) return allocate(size, file, line);
  void* memory = size == 0 ? nullptr : allocate(size, file, line);
  if (memory != nullptr) std::memcpy(memory, old, std::min(size, label_of(old).size));
  if (memory != nullptr || size == 0) release(old, file, line);
  return memory;
}

}  // namespace

void keep_memory_reserve() {
  if (CRYPTO_set_mem_functions(allocate, reallocate, release) != 1) {
    throw Error("cannot set OpenSSL's allocator: it is in use already");
  }
  std::set_new_handler([] {
    if (!spend_block()) throw std::bad_alloc();
  });
  ::mallopt(M_TRIM_THRESHOLD, kHeapSlackBytes);
  ::mallopt(M_MMAP_THRESHOLD, kBlockBytes);
  keep_spare_blocks();
  reserve.kept = true;
  reserve.spent = reserve.blocks.size();
  if (memory_is_short()) throw Error("cannot set memory aside");
  // The reserve is mapped by now. A burst's buffer or a guarded body would be mapped and unmapped each time.
  ::mallopt(M_MMAP_THRESHOLD, kHeapSlackBytes / 2);
}

void* allocate_block(std::size_t size) {
  void* block = take_or_spend(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

bool memory_is_short() {
  for (; reserve.spent > 0; --reserve.spent) {
    free_spare_blocks();
    void* block = std::malloc(kBlockBytes);
    if (block == nullptr) return true;
    reserve.blocks[reserve.spent - 1] = block;
  }
  return false;
}

void fill_heap_holes() {
  return_free_memory();
  // Free memory at the top of the heap is in one piece, and is the last that malloc() takes.
  const auto top = reinterpret_cast<std::uintptr_t>(::sbrk(0)) - ::mallinfo2().keepcost;
  for (std::size_t size = 65536; size >= 16; size /= 2) {
    // The blocks are meant to stay taken.
    while (void* volatile block = std::malloc(size)) {
      if (reinterpret_cast<std::uintptr_t>(block) < top) continue;
      std::free(block);
      break;
    }
  }
}

void return_free_memory() {
  free_spare_blocks();
  ::malloc_trim(0);
}

}  // namespace postern::proxy
