// A queue of bytes that holds memory only while it holds bytes.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

namespace postern::proxy {

constexpr std::size_t kRecordBytes = 16384;  // the most plain text in a TLS record
// What one system call is worth moving. Seven records fit two packets of 64 KiB; four would just overfill
// one.
constexpr std::size_t kBurstBytes = 7 * kRecordBytes;

class Buffer {
 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  std::string_view view() const { return {bytes_.get() + begin_, size()}; }

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    if (bytes.size() > capacity_ - end_) make_room(bytes.size());
    std::memcpy(bytes_.get() + end_, bytes.data(), bytes.size());
    end_ += bytes.size();
  }
  // Room for `size` more bytes; commit() says how many were put there, even if none.
  std::span<char> prepare(std::size_t size);
  void commit(std::size_t size);
  void consume(std::size_t size);
  void clear() { consume(size()); }
  // For bytes that may stay long: gives up a block that is far too large for them.
  void shrink_to_fit();

 private:
  struct GiveBack {
    std::size_t size;
    void operator()(char* block) const;
  };

  void make_room(std::size_t size);
  void move_to_block(std::size_t capacity);

  std::unique_ptr<char, GiveBack> bytes_{nullptr, {}};
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace postern::proxy
