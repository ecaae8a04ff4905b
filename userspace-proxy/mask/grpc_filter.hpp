// Masks secrets in a stream of gRPC, gRPC-Web or Connect messages, and never holds the end of one back.
#pragma once

#include <cstdint>

#include "userspace-proxy/mask/compressed_filter.hpp"

namespace postern::proxy {

class GrpcFilter final : public BodyFilter {
 public:
  // `coding` is that of the messages that say they are compressed.
  GrpcFilter(const KnownSecrets& secrets, std::string_view coding,
             Undecodable undecodable = Undecodable::refuse)
      : secrets_(secrets), coding_(coding), undecodable_(undecodable), masker_(secrets) {}

  std::optional<Fault> feed(std::string_view bytes, const ByteSink& sink) override;
  std::optional<Fault> finish(const ByteSink& sink) override;
  bool found() const override { return masker_.found(); }

 private:
  std::optional<Fault> begin_message(const ByteSink& sink);

  const KnownSecrets& secrets_;
  std::string coding_;
  Undecodable undecodable_;
  Masker masker_;
  std::optional<CompressedFilter> compressed_;
  std::string prefix_;  // a flag byte and a length
  std::uint32_t remaining_ = 0;
};

}  // namespace postern::proxy
