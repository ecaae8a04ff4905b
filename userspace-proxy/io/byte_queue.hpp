// A queue of bytes in pieces, for a backlog that may be a few bytes or a few megabytes.
#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>

namespace postern::proxy {

class ByteQueue {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  // The first piece. The queue must not be empty.
  std::string_view front() const { return std::string_view(pieces_.front()).substr(begin_); }

  void append(std::string_view bytes);
  // At most the first piece.
  void consume(std::size_t size);
  void clear() { *this = {}; }

 private:
  std::list<std::string> pieces_;
  std::size_t begin_ = 0;
  std::size_t size_ = 0;
};

}  // namespace postern::proxy
