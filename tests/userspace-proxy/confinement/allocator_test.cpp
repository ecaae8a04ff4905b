// The allocator that a worker gives OpenSSL. confined_worker_test.cpp has installed it.
#include <gtest/gtest.h>
#include <malloc.h>
#include <openssl/crypto.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "tests/userspace-proxy/confinement/child.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"
#include "userspace-proxy/io/buffer.hpp"
#include "userspace-proxy/process/spare_blocks.hpp"

namespace postern::rig {
namespace {

// Every small size, and those about the edges of each large shelf.
std::vector<std::size_t> sizes() {
  std::vector<std::size_t> all;
  for (std::size_t size = 1; size < 600; ++size) all.push_back(size);
  for (const std::size_t kib : {16, 17, 64, 65, 96, 97}) {
    for (std::size_t size = (kib << 10) - 18; size < (kib << 10) + 2; ++size) all.push_back(size);
  }
  return all;
}

TEST(Allocator, BlocksAreAlignedAndApartWhenTheyAreUsedAgain) {
  for (int round = 0; round < 3; ++round) {
    std::vector<std::string_view> blocks;
    for (const std::size_t size : sizes()) {
      void* block = OPENSSL_malloc(size);
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignof(std::max_align_t), 0);
      blocks.emplace_back(static_cast<char*>(std::memset(block, static_cast<char>(size), size)), size);
    }
    for (const std::string_view block : blocks) {
      EXPECT_EQ(block.find_first_not_of(static_cast<char>(block.size())), std::string_view::npos);
      OPENSSL_free(const_cast<char*>(block.data()));
    }
  }
  EXPECT_TRUE(proxy::free_spare_blocks());
  EXPECT_FALSE(proxy::free_spare_blocks());
}

TEST(Allocator, ResizingKeepsTheBytesAndSoDoesItsFailure) {
  const std::string bytes = pattern(100000);
  void* block = nullptr;
  std::size_t held = 0;
  for (const std::size_t size : {5, 300, 17000, 100000, 40}) {
    block = OPENSSL_realloc(block, size);
    EXPECT_EQ(std::memcmp(block, bytes.data(), std::min(held, size)), 0);
    held = bytes.copy(static_cast<char*>(block), size);
  }
  EXPECT_EQ(OPENSSL_realloc(block, SIZE_MAX - 8), nullptr);
  EXPECT_EQ(std::memcmp(block, bytes.data(), held), 0);
  EXPECT_EQ(OPENSSL_realloc(block, 0), nullptr);
}

TEST(Allocator, BurstsComeFromTheHeapAndAreNotEachMapped) {
  const std::size_t mapped = ::mallinfo2().hblks;
  std::vector<proxy::Buffer> buffers(100);
  for (proxy::Buffer& buffer : buffers) buffer.prepare(proxy::kBurstBytes);
  EXPECT_EQ(::mallinfo2().hblks, mapped);
}

TEST(Allocator, FreeingABlockTwiceEndsTheProcess) {
  const auto status_after = [](int frees) {
    return Child([&] {
             void* block = OPENSSL_malloc(40);
             for (int done = 0; done < frees; ++done) OPENSSL_free(block);
             return 0;
           })
        .wait();
  };
  EXPECT_EQ(status_after(1), 0);
  EXPECT_EQ(status_after(2), -1);
}

}  // namespace
}  // namespace postern::rig
