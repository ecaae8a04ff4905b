// Keeps secrets out of one reply: out of its heads, its body and its trailers.
#pragma once

#include <forward_list>
#include <memory>
#include <optional>

#include "userspace-proxy/http/message.hpp"
#include "userspace-proxy/mask/masker.hpp"
#include "userspace-proxy/mask/range_window.hpp"

namespace postern::proxy {

// It does nothing in a sandbox that has no secret. After a fault it must not be called again.
class ReplyMask {
 public:
  ReplyMask(const KnownSecrets& secrets, ByteSink sink) : secrets_(secrets), sink_(std::move(sink)) {}

  // Asks for a reply that can be searched. `injects` if the request carries a credential.
  void prepare(Head& request, bool injects);

  std::optional<Fault> on_head(Head& reply);
  std::optional<Fault> on_body(std::string_view bytes);
  std::optional<Fault> on_end(Fields& trailers);
  bool found() const { return found_in_fields_ || (filter_ && filter_->found()); }

 private:
  void mask(std::string_view& text);
  void mask(Fields& fields);
  std::optional<Fault> choose_filter(const Head& reply);
  void send(std::string_view bytes);

  const KnownSecrets& secrets_;
  ByteSink sink_;
  std::unique_ptr<BodyFilter> filter_;
  std::optional<RangeWindow> range_;
  std::forward_list<std::string> texts_;  // those of the latest head or trailers that were masked
  bool active_ = false;
  bool found_in_fields_ = false;
};

}  // namespace postern::proxy
