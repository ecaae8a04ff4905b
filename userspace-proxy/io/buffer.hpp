// A queue of bytes that holds memory only while it holds bytes.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace postern::proxy {

constexpr std::size_t kRecordBytes = 16384;  // the most plain text in a TLS record
constexpr std::size_t kBurstBytes = 65536;   // what one system call is worth moving

class Buffer {
 public:
  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  std::string_view view() const { return {bytes_.get() + begin_, size()}; }

  void append(std::string_view bytes);
  // Room for `size` more bytes; commit() says how many were put there, even if none.
  std::span<char> prepare(std::size_t size);
  void commit(std::size_t size);
  void consume(std::size_t size);
  void clear() { consume(size()); }

 private:
  std::unique_ptr<char[]> bytes_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace postern::proxy
