// Signs anew each chunk of an `aws-chunked` body as it passes. Only the signatures change, so the length
// holds.
#pragma once

#include <optional>
#include <string>

#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/sigv4/signature.hpp"

namespace postern::proxy::sigv4 {

inline Fault too_much_held() {
  return {Reason::memory_limit, "too many bodies wait to be signed"};
}

// A chunk's signature comes before its data, so one chunk at a time waits here.
class ChunkSigner {
 public:
  static constexpr std::size_t kMaxChunkBytes = std::size_t{16} << 20U;
  // For a chunk's first line; and for the last chunk together with its trailer.
  static constexpr std::size_t kMaxFramingBytes = 1024;

  // `held` counts the bytes of all the worker's bodies that wait to be signed.
  ChunkSigner(SignatureChain chain, bool has_trailer, std::size_t& held)
      : chain_(std::move(chain)), has_trailer_(has_trailer), held_(held) {}
  ChunkSigner(const ChunkSigner&) = delete;
  ChunkSigner& operator=(const ChunkSigner&) = delete;
  ~ChunkSigner() { held_ -= reserved_; }

  // Each gives `origin` what is signed so far. After a fault, neither may be called again.
  std::optional<Fault> on_body(std::string_view bytes, std::size_t max_held, const ByteSink& origin);
  // The last chunk waits for this, so an origin never stores a body that turns out to be malformed.
  std::optional<Fault> on_end(const ByteSink& origin);

 private:
  enum class State : std::uint8_t { first_line, data, last_chunk };

  std::optional<Fault> begin_chunk(std::size_t max_held);
  void sign_chunk();
  std::optional<Fault> sign_trailer();

  SignatureChain chain_;
  bool has_trailer_;
  std::size_t& held_;
  std::size_t reserved_ = 0;  // this body's share of `held_`: its largest chunk
  State state_ = State::first_line;
  std::string chunk_;  // as much of it as has come, from its first line on
  std::size_t data_at_ = 0;
  std::size_t data_size_ = 0;
};

}  // namespace postern::proxy::sigv4
