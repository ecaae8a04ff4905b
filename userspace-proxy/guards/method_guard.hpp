// Refuses a body with a _method field, if another method could get another verdict. The body streams.
#pragma once

#include <optional>
#include <utility>

#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/http/method_override.hpp"

namespace postern::proxy {

class MethodGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_head(Head& request) override {
    MethodFieldWatch watch(request);
    if (!is_needed(watch)) return std::nullopt;
    if (watch.is_blind())
      return Fault{Reason::ambiguous_body, "the body's compression or charset could hide a _method field"};
    watch_ = std::move(watch);
    return std::nullopt;
  }
  std::optional<Fault> on_body(std::string_view bytes) override {
    if (!watch_ || !watch_->finds(bytes)) return std::nullopt;
    return Fault{Reason::method_override, "the body has a _method field, or zero bytes that could hide one"};
  }
  std::optional<Fault> on_rule(const EgressRule&) override {
    if (context().sent_for_good() || watch_ || !is_needed(MethodFieldWatch(*context().request)))
      return std::nullopt;
    return Fault{Reason::policy_changed};
  }

 private:
  bool is_needed(const MethodFieldWatch& watch) const {
    const Head& request = *context().request;
    const Destination& destination = context().destination;
    // The model guard passes only JSON, and no field of that name.
    return !context().rule->llm && watch.applies() &&
           context().settings().matcher.method_matters(destination.host, destination.dialled.port,
                                                       request.method, request.path, request.query);
  }

  std::optional<MethodFieldWatch> watch_;
};

}  // namespace postern::proxy
