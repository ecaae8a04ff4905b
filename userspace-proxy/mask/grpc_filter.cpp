#include "userspace-proxy/mask/grpc_filter.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kPrefixBytes = 5;

}  // namespace

std::optional<Fault> GrpcFilter::feed(std::string_view bytes, const ByteSink& sink) {
  while (!bytes.empty()) {
    const bool in_prefix = remaining_ == 0;
    const std::string_view part = bytes.substr(0, in_prefix ? kPrefixBytes - prefix_.size() : remaining_);
    bytes.remove_prefix(part.size());
    // Prefixes are searched too, in case the body is not what its type says.
    if (auto fault = compressed_ ? compressed_->feed(part, sink) : masker_.feed(part, sink)) return fault;
    if (!in_prefix) {
      remaining_ -= static_cast<std::uint32_t>(part.size());
    } else if (prefix_.append(part).size() < kPrefixBytes) {
      continue;
    } else if (auto fault = begin_message(sink)) {
      return fault;
    }
    if (remaining_ > 0) continue;
    if (auto fault = finish(sink)) return fault;
  }
  return std::nullopt;
}

std::optional<Fault> GrpcFilter::begin_message(const ByteSink& sink) {
  const bool compressed = (prefix_.front() & 1) != 0;
  for (std::size_t i = 1; i < kPrefixBytes; ++i)
    remaining_ = remaining_ << 8U | static_cast<unsigned char>(prefix_[i]);
  prefix_.clear();
  if (!compressed) return std::nullopt;
  compressed_.emplace(secrets_, make_decoder(coding_), undecodable_);
  return masker_.finish(sink);
}

std::optional<Fault> GrpcFilter::finish(const ByteSink& sink) {
  auto fault = compressed_ ? compressed_->finish(sink) : masker_.finish(sink);
  compressed_.reset();
  return fault;
}

}  // namespace postern::proxy
