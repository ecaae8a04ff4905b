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

  // A host that gets a credential may have stored it. It is asked for a reply that can be searched in full,
  // and any other is refused. Other hosts' replies are searched as far as they can be, and always delivered.
  void prepare(Head& request, bool gets_credential);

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
  Undecodable undecodable_ = Undecodable::search_as_plain;
  bool active_ = false;
  bool found_in_fields_ = false;
};

}  // namespace postern::proxy
