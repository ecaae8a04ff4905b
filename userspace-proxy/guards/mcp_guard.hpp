// Reads the tools, resources and prompts that an MCP request names, and cuts the others out of list replies.
#pragma once

#include <memory>
#include <optional>

#include "userspace-proxy/guards/operation_guard.hpp"

namespace postern::proxy {

class McpGuard final : public OperationGuard {
 public:
  explicit McpGuard(GuardContext& context);
  ~McpGuard() override;

  std::optional<Fault> on_head(Head& request) override;

  std::optional<Fault> reply_head(Head& reply) override;
  std::optional<Fault> reply_body(std::string_view bytes) override;
  std::optional<Fault> reply_end(Fields& trailers) override;

  std::optional<OwnReply> word_refusal(const Fault& fault) const override;
  void describe(FlowEvent& event, std::string& detail) const override;

 private:
  struct ListReply;

  std::optional<Fault> read(const Head& request, std::string_view body) override;
  std::optional<Fault> begin_list(Head& reply);
  std::optional<Fault> pass_list(std::string_view bytes);

  bool reply_may_list_ = false;
  bool headers_disagree_ = false;
  std::unique_ptr<ListReply> list_;
};

}  // namespace postern::proxy
