// Reads the operations of a GraphQL request over HTTP: a GET, or a POST of one call or a batch.
#pragma once

#include <bitset>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/policy/policy.hpp"
#include "common/policy/requests/operation.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy::graphql {

constexpr std::size_t kMaxBodyBytes = std::size_t{8} << 20U;
constexpr std::size_t kMaxBatchSize = 100;

// What a client expects of a reply.
struct ReplyShape {
  std::size_t batch_size = 0;  // 0 for a single call
  // The calls that have only the hash of an automatic persisted query, and can be sent again with its text.
  std::bitset<kMaxBatchSize> hash_only;
};

// `body` is decoded, and was labelled as JSON. `rule` may name further parameters of the URL. Returns what is
// wrong, if servers could take the request to run anything but `operations`.
std::optional<std::string> read_request(const Head& request, std::string_view body, const EgressRule& rule,
                                        std::vector<Operation>& operations, ReplyShape& shape);

}  // namespace postern::proxy::graphql
