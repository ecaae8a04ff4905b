// A copy of the body sent so far, kept until a reply begins, so that a request can go to another connection.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace postern::proxy {

class Replay {
 public:
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 20;

  // `held` counts the bytes of all the worker's copies.
  explicit Replay(std::size_t& held) : held_(held) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() { give_up(); }

  void keep(std::string_view bytes, std::size_t max_held) {
    if (bytes_.size() + bytes.size() > kMaxBytes || held_ + bytes.size() > max_held) give_up();
    if (!whole_) return;
    bytes_ += bytes;
    held_ += bytes.size();
  }
  void give_up() {
    held_ -= bytes_.size();
    std::string().swap(bytes_);
    whole_ = false;
  }

  bool is_whole() const { return whole_; }
  std::string_view bytes() const { return bytes_; }

 private:
  std::size_t& held_;
  std::string bytes_;
  bool whole_ = true;
};

}  // namespace postern::proxy
