// Overwrites secrets in a stream of bytes with stars, wherever the stream is cut. Lengths never change.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/stream.hpp"
#include "userspace-proxy/mask/known_secrets.hpp"

namespace postern::proxy {

// What to do with bytes that cannot be decoded.
enum class Undecodable : std::uint8_t { refuse, search_as_plain };

// Stands between a reply's body and the sandbox. After a fault it must not be called again.
class BodyFilter {
 public:
  BodyFilter() = default;
  BodyFilter(const BodyFilter&) = delete;
  BodyFilter& operator=(const BodyFilter&) = delete;
  virtual ~BodyFilter() = default;

  virtual std::optional<Fault> feed(std::string_view bytes, const ByteSink& sink) = 0;
  virtual std::optional<Fault> finish(const ByteSink& sink) = 0;
  // Whether it has met a secret.
  virtual bool found() const = 0;
};

// It never fails. Bytes wait only behind a whole anchor, so a cut inside one lets that much of it through.
class Masker final : public BodyFilter {
 public:
  explicit Masker(const KnownSecrets& secrets) : secrets_(secrets) {}

  std::optional<Fault> feed(std::string_view bytes, const ByteSink& sink) override;
  // Hands on what waits. More may be fed afterwards, and the rest of a secret in it is still masked.
  std::optional<Fault> finish(const ByteSink& sink) override;
  bool found() const override { return found_; }
  std::size_t held_bytes() const { return tail_.size() - sent_; }
  bool holds_bytes() const { return held_bytes() > 0; }

 private:
  void pass(std::string_view bytes, bool may_hold, const ByteSink& sink);

  const KnownSecrets& secrets_;
  std::string tail_;        // the end of the stream, unmasked, from where a secret may have begun
  std::size_t sent_ = 0;    // how much of the tail has been handed on
  std::size_t masked_ = 0;  // how much of it belongs to a secret that began before it
  bool found_ = false;
};

// A masked copy of a text that is whole; nothing if it holds no secret.
std::optional<std::string> masked_copy(const KnownSecrets& secrets, std::string_view text);

}  // namespace postern::proxy
