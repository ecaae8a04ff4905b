// Signs anew a request that the sandbox signed with dummy keys, or not at all.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/settings/settings.hpp"
#include "userspace-proxy/sigv4/chunks.hpp"

namespace postern::proxy::sigv4 {

// A signature covers the body's hash. Where the client does not state that, the body waits here. A body of
// signed chunks passes through here.
class Payload {
 public:
  static constexpr std::size_t kMaxBytes = std::size_t{32} << 20U;

  // `held` counts the bytes of all the worker's payloads.
  explicit Payload(std::size_t& held) : held_(held) {}
  Payload(const Payload&) = delete;
  Payload& operator=(const Payload&) = delete;
  ~Payload() { held_ -= bytes_.size(); }

  std::optional<Fault> begin(const Head& request, const RuleInjections& injections);
  std::optional<Fault> on_body(std::string_view bytes, const Limits& limits);
  void end() { collecting_ = false; }

  bool is_collecting() const { return collecting_; }
  std::string_view bytes() const { return bytes_; }
  // Why the request cannot be signed, if it is to be.
  std::optional<Fault> check(const Head& request, const RuleInjections& injections) const;

  // Gives `origin` a part of the body, once it has had the head under a Signed.
  std::optional<Fault> send(std::string_view bytes, const Limits& limits, Stream& origin);
  // Gives it the rest, when the body has ended.
  std::optional<Fault> flush(Stream& origin);

 private:
  friend class Signed;

  std::size_t& held_;
  std::string bytes_;
  std::unique_ptr<ChunkSigner> chunks_;
  bool collects_ = false;
  bool collecting_ = false;
};

// While it lives, the request is signed, if its rule says so. Payload::check() must have passed.
// The payload begins anew: a request that is sent again must have its whole body sent again.
class Signed {
 public:
  Signed(Head& request, const RuleInjections& injections, Payload& payload,
         std::chrono::system_clock::time_point now);
  Signed(const Signed&) = delete;
  Signed& operator=(const Signed&) = delete;
  ~Signed();

 private:
  Head& request_;
  std::optional<Keys> keys_;
  Fields own_fields_;
  std::string_view own_query_;
  Secret query_;
  std::string time_;
  std::string payload_hash_;
  std::string authorization_;
};

}  // namespace postern::proxy::sigv4
