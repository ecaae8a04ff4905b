// Refuses an upgrade that the rule does not list, and a path that could leave its upstream's prefix.
#pragma once

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/http/routing.hpp"

namespace postern::proxy {

class RouteGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_route(Head& request) override { return check_route(request, *context().rule); }
  std::optional<Fault> on_rule(const EgressRule& rule) override {
    return context().request->upgrade.empty() ? std::nullopt : check_route(*context().request, rule);
  }
};

}  // namespace postern::proxy
