// Holds a request to its rule's maxUpload.
#pragma once

#include <algorithm>
#include <cstdint>

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/settings/upload_budget.hpp"

namespace postern::proxy {

class BudgetGuard final : public Guard {
 public:
  using Guard::Guard;

  // An upload that is known not to fit costs nothing.
  std::optional<Fault> on_route(Head& request) override {
    if (!context().rule->max_upload) return std::nullopt;
    const std::uint64_t length = std::min<std::uint64_t>(request.length.value_or(0), INT64_MAX);
    if (budget().covers(upload_size(request) + length)) return std::nullopt;
    return budget().refusal();
  }
  std::optional<Fault> on_upload(std::uint64_t bytes) override {
    if (budget().spend(bytes)) return std::nullopt;
    return budget().refusal();
  }

 private:
  UploadBudget budget() const { return {context().settings(), context().services.recorder, *context().rule}; }
};

}  // namespace postern::proxy
