// Reads the root fields and persisted queries of a GraphQL request, and words its refusal.
#pragma once

#include <optional>

#include "userspace-proxy/graphql/request.hpp"
#include "userspace-proxy/guards/operation_guard.hpp"

namespace postern::proxy {

class GraphqlGuard final : public OperationGuard {
 public:
  using OperationGuard::OperationGuard;

  std::optional<Fault> on_head(Head& request) override;
  std::optional<OwnReply> word_refusal(const Fault& fault) const override;

 private:
  std::optional<Fault> read(const Head& request, std::string_view body) override;

  graphql::ReplyShape shape_;
};

}  // namespace postern::proxy
