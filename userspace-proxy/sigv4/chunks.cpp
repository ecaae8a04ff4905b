#include "userspace-proxy/sigv4/chunks.hpp"

#include <fmt/format.h>

#include <charconv>
#include <map>

#include "common/words.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy::sigv4 {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr std::string_view kChunkSignature = ";chunk-signature=";

Fault bad_chunks(std::string_view cause) {
  return {Reason::unsignable_payload, fmt::format("the signed chunks are malformed: {}", cause)};
}

}  // namespace

std::optional<Fault> ChunkSigner::on_body(std::string_view bytes, std::size_t max_held,
                                          const ByteSink& origin) {
  while (!bytes.empty()) {
    const std::size_t whole = data_at_ + data_size_ + kLineEnd.size();
    std::size_t count = bytes.size();
    if (state_ == State::first_line) count = std::min(bytes.find('\n'), count - 1) + 1;
    if (state_ == State::data) count = std::min(count, whole - chunk_.size());
    if (state_ != State::data && chunk_.size() + count > kMaxFramingBytes)
      return bad_chunks(fmt::format("a first line or the trailer is over {} bytes", kMaxFramingBytes));
    chunk_ += bytes.substr(0, count);
    bytes.remove_prefix(count);

    if (state_ == State::first_line && chunk_.ends_with('\n')) {
      if (auto fault = begin_chunk(max_held)) return fault;
    } else if (state_ == State::data && chunk_.size() == whole) {
      if (!chunk_.ends_with(kLineEnd)) return bad_chunks("a chunk is not of the size that it states");
      sign_chunk();
      origin(chunk_);
      chunk_.clear();
      state_ = State::first_line;
    }
  }
  return std::nullopt;
}

std::optional<Fault> ChunkSigner::begin_chunk(std::size_t max_held) {
  const auto [digits_end, error] =
      std::from_chars(chunk_.data(), chunk_.data() + chunk_.size(), data_size_, 16);
  const std::string_view rest(digits_end, chunk_.data() + chunk_.size());
  if (error != std::errc{} || !rest.starts_with(kChunkSignature) || !rest.ends_with(kLineEnd) ||
      rest.size() != kChunkSignature.size() + kSignatureSize + kLineEnd.size()) {
    return bad_chunks("a chunk does not begin with SIZE;chunk-signature=SIGNATURE");
  }
  if (data_size_ > kMaxChunkBytes)
    return Fault{Reason::unsignable_payload,
                 fmt::format("a signed chunk may take {} MiB", kMaxChunkBytes >> 20U)};
  if (data_size_ > reserved_) {
    if (held_ + data_size_ - reserved_ > max_held) return too_much_held();
    held_ += data_size_ - reserved_;
    reserved_ = data_size_;
    chunk_.reserve(kMaxFramingBytes + data_size_);
  }
  data_at_ = chunk_.size();
  state_ = data_size_ == 0 ? State::last_chunk : State::data;
  return std::nullopt;
}

void ChunkSigner::sign_chunk() {
  chunk_.replace(data_at_ - kLineEnd.size() - kSignatureSize, kSignatureSize,
                 chain_.sign_chunk(std::string_view(chunk_).substr(data_at_, data_size_)));
}

// Clients differ in how they end its lines, and in the empty lines that they put between them.
std::optional<Fault> ChunkSigner::sign_trailer() {
  std::map<std::string, std::string_view> checksums;
  std::string_view signature;
  for (std::string_view rest = std::string_view(chunk_).substr(data_at_); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of(kLineEnd));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    if (line.empty()) continue;
    if (!has_trailer_ || !signature.empty()) return bad_chunks("something follows their end");
    const std::string name = to_lower(line.substr(0, line.find(':')));
    const std::string_view value = trim_blanks(line.substr(std::min(line.size(), name.size() + 1)));
    if (name == "x-amz-trailer-signature" && value.size() == kSignatureSize) {
      signature = value;
    } else if (!name.starts_with("x-amz-checksum-") || !checksums.emplace(name, value).second) {
      // The signature would vouch for a field that no rule has judged.
      return bad_chunks("a trailer may hold only checksums, each once, and then its signature");
    }
  }
  if (!has_trailer_) return std::nullopt;
  if (signature.empty()) return bad_chunks("the trailer has no x-amz-trailer-signature");
  std::string canonical;
  for (const auto& [name, value] : checksums) canonical += fmt::format("{}:{}\n", name, value);
  chunk_.replace(static_cast<std::size_t>(signature.data() - chunk_.data()), kSignatureSize,
                 chain_.sign_trailer(canonical));
  return std::nullopt;
}

std::optional<Fault> ChunkSigner::on_end(const ByteSink& origin) {
  if (state_ != State::last_chunk) return bad_chunks("the body ends before its last chunk");
  sign_chunk();
  if (auto fault = sign_trailer()) return fault;
  origin(chunk_);
  return std::nullopt;
}

}  // namespace postern::proxy::sigv4
