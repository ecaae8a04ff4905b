#include "userspace-proxy/mask/decoder.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <climits>

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {
namespace {

constexpr Decoder::Step kFailed{.failed = true};

class Inflater final : public Decoder {
 public:
  explicit Inflater(bool gzip) : gzip_(gzip) {}
  ~Inflater() override {
    if (started_) inflateEnd(&stream_);
  }

  Step step(std::string_view& input, std::span<char> output) override {
    if (input.empty() && (!started_ || ended_)) return {.settled = true, .ended = ended_};
    if (!started_ && !start(static_cast<unsigned char>(input.front()))) return kFailed;
    // Only gzip has several members.
    if (ended_ && (!gzip_ || inflateReset(&stream_) != Z_OK)) return kFailed;
    const auto offered = static_cast<uInt>(std::min<std::size_t>(input.size(), UINT_MAX));
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = offered;
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_SYNC_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return kFailed;
    input.remove_prefix(offered - stream_.avail_in);
    ended_ = status == Z_STREAM_END;
    return {.produced = output.size() - stream_.avail_out,
            .settled = ended_ || stream_.avail_out > 0,
            .ended = ended_};
  }

 private:
  // "deflate" means zlib's format, but some servers leave its header out.
  bool start(unsigned first_byte) {
    constexpr int kGzipHeader = 16;
    const bool has_header = (first_byte & 0x8fU) == Z_DEFLATED;
    const int format = gzip_ ? MAX_WBITS + kGzipHeader : has_header ? MAX_WBITS : -MAX_WBITS;
    started_ = inflateInit2(&stream_, format) == Z_OK;
    return started_;
  }

  z_stream stream_{};
  bool gzip_;
  bool started_ = false;
  bool ended_ = false;
};

// Its window is 16 MiB at most.
class BrotliDecoder final : public Decoder {
 public:
  Step step(std::string_view& input, std::span<char> output) override {
    if (!state_) return kFailed;
    const auto* next_in = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* next_out = reinterpret_cast<std::uint8_t*>(output.data());
    std::size_t left = input.size();
    std::size_t room = output.size();
    const auto result =
        BrotliDecoderDecompressStream(state_.get(), &left, &next_in, &room, &next_out, nullptr);
    const bool ended = result == BROTLI_DECODER_RESULT_SUCCESS;
    if (result == BROTLI_DECODER_RESULT_ERROR || (ended && left > 0)) return kFailed;
    input.remove_prefix(input.size() - left);
    return {.produced = output.size() - room, .settled = ended || room > 0, .ended = ended};
  }

 private:
  std::unique_ptr<BrotliDecoderState, decltype(&BrotliDecoderDestroyInstance)> state_{
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance};
};

// It produces nothing of a block until it has all of it, while a reader could make out part of one. So it
// is given one block at a time, and is settled only between them.
class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() {
    constexpr int kWindowBits = 23;  // the 8 MiB of RFC 9659
    if (state_ && ZSTD_isError(ZSTD_DCtx_setParameter(state_.get(), ZSTD_d_windowLogMax, kWindowBits)) != 0) {
      state_.reset();
    }
  }

  Step step(std::string_view& input, std::span<char> output) override {
    if (!state_) return kFailed;
    if (input.empty() && wanted_ == 0) return {.settled = true, .ended = true};
    // While output is left over, the library's hint may reach into the next block.
    const std::size_t offered =
        flushing_ && wanted_ > 1 ? 0 : std::min(input.size(), std::max<std::size_t>(wanted_, 1));
    const std::string_view part = input.substr(0, offered);
    ZSTD_inBuffer in{part.data(), part.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    wanted_ = ZSTD_decompressStream(state_.get(), &out, &in);
    if (ZSTD_isError(wanted_) != 0) return kFailed;
    input.remove_prefix(in.pos);
    const bool had_output = flushing_ || out.pos > 0;
    flushing_ = wanted_ != 0 && out.pos == out.size;
    return {
        .produced = out.pos, .settled = wanted_ == 0 || (had_output && !flushing_), .ended = wanted_ == 0};
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> state_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::size_t wanted_ = 1;  // the rest of the block and the next one's header; zero after a frame
  bool flushing_ = false;
};

}  // namespace

std::unique_ptr<Decoder> make_decoder(std::string_view coding) {
  const auto is = [&](std::string_view name) { return equal_ignoring_case(coding, name); };
  if (is("gzip") || is("x-gzip") || is("deflate")) return std::make_unique<Inflater>(!is("deflate"));
  if (is("br")) return std::make_unique<BrotliDecoder>();
  if (is("zstd")) return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace postern::proxy
