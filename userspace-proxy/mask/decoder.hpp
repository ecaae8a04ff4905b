// Streaming decompression of gzip, deflate, brotli and zstd, in bounded memory.
#pragma once

#include <array>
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

// Hands `sink` the output until it returns false. The last step tells how the input ended.
Decoder::Step run_decoder(Decoder& decoder, std::string_view input, const auto& sink) {
  std::array<char, 32768> output;
  for (;;) {
    const Decoder::Step step = decoder.step(input, output);
    if (step.failed || !sink(std::string_view(output.data(), step.produced))) return {.failed = true};
    if (input.empty() && (step.ended || step.produced < output.size())) return step;
  }
}

}  // namespace postern::proxy
