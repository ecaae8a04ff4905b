// Streaming decompression of gzip, deflate, brotli and zstd, in bounded memory.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace postern::proxy {

class Decoder {
 public:
  struct Step {
    std::size_t produced = 0;
    bool failed = false;
    bool settled = false;  // all that the input so far can reveal has been produced
    bool ended = false;    // the input so far is a whole stream
  };

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Removes what it takes from `input`. To be called again while input is left, or it fills `output`.
  virtual Step step(std::string_view& input, std::span<char> output) = 0;
};

// Null for a coding that it does not know.
std::unique_ptr<Decoder> make_decoder(std::string_view coding);

}  // namespace postern::proxy
