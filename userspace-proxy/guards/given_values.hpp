// The cookies and signed URLs that origins gave this sandbox, which it may send back under an injecting rule.
#pragma once

#include <cstddef>
#include <string_view>

#include "common/policy/requests/query.hpp"
#include "userspace-proxy/base/bounded_cache.hpp"
#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

constexpr std::size_t kMaxGivenValues = 4096;
constexpr std::size_t kMaxGivenInReply = 64;

// A value counts only for the host and port that gave it. Only digests are kept.
class GivenValues {
 public:
  static bool gives_any(const Head& reply);
  // Leaves out what the request held, in its head or in the fields that were `withheld` from it.
  void learn(const Destination& origin, const Head& request, const Fields& withheld, const Head& reply);
  // `pair` is NAME=VALUE.
  bool has_cookie(const Destination& origin, std::string_view pair);
  bool has_parameter(const Destination& origin, const QueryParameter& parameter);

 private:
  BoundedCache<bool> digests_{kMaxGivenValues};
};

}  // namespace postern::proxy
