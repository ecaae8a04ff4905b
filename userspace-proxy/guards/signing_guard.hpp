// Signs anew, with SigV4, a request that the sandbox signed with dummy keys or not at all.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/sigv4/chunks.hpp"

namespace postern::proxy {

// A signature covers the body's hash. If the client does not state the hash, the body is held here.
class SigningGuard final : public Guard {
 public:
  using Guard::Guard;
  ~SigningGuard() override { release_body(); }

  std::optional<Fault> on_head(Head& request) override;
  std::optional<Fault> on_body(std::string_view bytes) override;
  std::optional<Fault> on_route(Head& request) override;

  bool collects() const override { return body_state_ == Body::collecting; }
  std::optional<Fault> end_collecting(Head&) override {
    body_state_ = Body::held;
    return std::nullopt;
  }
  std::string_view held_body() const override { return body_; }
  void release_body() override {
    context().services.payload_bytes -= body_.size();
    std::string().swap(body_);
  }

  // check_credentials() must have passed.
  std::optional<Fault> send_head(Head& request) override;
  std::optional<Fault> send_body(std::string_view bytes) override;
  std::optional<Fault> send_end(Fields& trailers) override;

 private:
  enum class Body : std::uint8_t { streams, collecting, held };

  std::size_t max_held() const;
  // Passes signed chunks on, until `fault` is set.
  ByteSink chunk_sink(std::optional<Fault>& fault);

  Body body_state_ = Body::streams;
  std::string body_;
  std::unique_ptr<sigv4::ChunkSigner> chunks_;
};

}  // namespace postern::proxy
