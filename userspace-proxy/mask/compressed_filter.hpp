// Hands on a compressed body unchanged, each part once what it decodes to has proved free of secrets.
#pragma once

#include <cstdint>
#include <memory>

#include "userspace-proxy/mask/decoder.hpp"
#include "userspace-proxy/mask/masker.hpp"

namespace postern::proxy {

// Compressed bytes that may wait for the decoder, or for what follows an anchor.
constexpr std::size_t kMaxUnscannedBytes = std::size_t{1} << 20U;
// Past the first kFreeExpansion bytes, a body may decode to this many times its size. Deflate stays below.
constexpr std::uint64_t kMaxExpansion = 2000;
constexpr std::uint64_t kFreeExpansion = std::uint64_t{64} << 20U;

class CompressedFilter final : public BodyFilter {
 public:
  // `decoder` is null for a coding that is not known.
  CompressedFilter(const KnownSecrets& secrets, std::unique_ptr<Decoder> decoder,
                   Undecodable undecodable = Undecodable::refuse)
      : decoder_(std::move(decoder)), decoded_(secrets), encoded_(secrets), undecodable_(undecodable) {}

  std::optional<Fault> feed(std::string_view bytes, const ByteSink& sink) override;
  std::optional<Fault> finish(const ByteSink& sink) override;
  bool found() const override { return decoded_.found() || encoded_.found(); }

 private:
  // Sets `cleared` to how much of `bytes` may go, with all that is held before it.
  std::optional<Fault> decode(std::string_view bytes, std::optional<std::size_t>& cleared);

  std::unique_ptr<Decoder> decoder_;  // null once it has failed
  Masker decoded_;
  Masker encoded_;  // for what decodes to nothing, such as gzip's file name
  Undecodable undecodable_;
  std::string held_;
  std::uint64_t taken_ = 0;
  std::uint64_t produced_ = 0;
  bool ended_ = false;
};

}  // namespace postern::proxy
