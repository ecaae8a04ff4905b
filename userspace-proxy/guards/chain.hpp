// Runs guards in order. They are members of the chain, so it allocates nothing and unused checks compile
// away.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "userspace-proxy/guards/guard.hpp"

namespace postern::proxy {

// Its functions are Guard's.
template <typename... Guards>
class GuardChain {
 public:
  // `ends` closes the ring: it gets what the last guard sends, and the reply that the first guard passes on.
  GuardChain(GuardContext& context, Guard& ends) : ends_(ends), guards_(ContextFor<Guards>(context)...) {
    Guard* last = &ends;
    const auto append = [&](Guard& guard) {
      guard.previous_ = last;
      std::exchange(last, &guard)->next_ = &guard;
    };
    std::apply([&](auto&... guard) { (append(guard), ...); }, guards_);
    append(ends);
  }

  std::optional<Fault> on_head(Head& request) {
    return first_fault([&](auto& guard) { return guard.on_head(request); });
  }
  std::optional<Fault> on_body(std::string_view bytes) {
    bool held = false;
    return first_fault([&](auto& guard) -> std::optional<Fault> {
      if (held) return std::nullopt;
      held = guard.collects();
      return guard.on_body(bytes);
    });
  }
  std::optional<Fault> on_trailers(Fields& trailers) {
    return first_fault([&](auto& guard) { return guard.on_trailers(trailers); });
  }
  std::optional<Fault> on_route(Head& request) {
    return first_fault([&](auto& guard) { return guard.on_route(request); });
  }
  std::optional<Fault> on_upload(std::uint64_t bytes) {
    return first_fault([&](auto& guard) { return guard.on_upload(bytes); });
  }
  std::optional<Fault> on_rule(const EgressRule& rule) {
    return first_fault([&](auto& guard) { return guard.on_rule(rule); });
  }

  bool collects() const {
    return std::apply([](const auto&... guard) { return (guard.collects() || ...); }, guards_);
  }
  bool has_enough() const {
    return std::apply([](const auto&... guard) { return ((!guard.collects() || guard.has_enough()) && ...); },
                      guards_);
  }
  // Hands the held body down the chain. The last guard that collects it keeps it.
  std::optional<Fault> end_collecting(Head& request) {
    return first_fault([&](Guard& guard) -> std::optional<Fault> {
      if (holder_ != nullptr) {
        if (auto fault = guard.on_body(holder_->held_body())) return fault;
      }
      if (!guard.collects()) return std::nullopt;
      if (Guard* earlier = std::exchange(holder_, &guard)) earlier->release_body();
      return guard.end_collecting(request);
    });
  }
  std::string_view held_body() const {
    return holder_ != nullptr ? holder_->held_body() : std::string_view();
  }
  void release_body() {
    std::apply([](auto&... guard) { (guard.release_body(), ...); }, guards_);
  }

  std::optional<Fault> send_head(Head& request) { return ends_.next_->send_head(request); }
  std::optional<Fault> send_body(std::string_view bytes) { return ends_.next_->send_body(bytes); }
  std::optional<Fault> send_end(Fields& trailers) { return ends_.next_->send_end(trailers); }
  std::optional<Fault> reply_head(Head& reply) { return ends_.previous_->reply_head(reply); }
  std::optional<Fault> reply_body(std::string_view bytes) { return ends_.previous_->reply_body(bytes); }
  std::optional<Fault> reply_end(Fields& trailers) { return ends_.previous_->reply_end(trailers); }

  std::optional<OwnReply> word_refusal(const Fault& fault) const {
    std::optional<OwnReply> reply;
    std::apply([&](const auto&... guard) { static_cast<void>(((reply = guard.word_refusal(fault)) || ...)); },
               guards_);
    return reply;
  }
  void describe(FlowEvent& event, std::string& detail) const {
    for (const Guard* guard = ends_.previous_; guard != &ends_; guard = guard->previous_)
      guard->describe(event, detail);
  }

 private:
  template <typename>
  using ContextFor = GuardContext&;

  std::optional<Fault> first_fault(const auto& check) {
    std::optional<Fault> fault;
    const auto fails = [&](auto& guard) {
      std::optional<Fault> found = check(guard);
      return found && (fault = std::move(found));
    };
    std::apply([&](auto&... guard) { static_cast<void>((fails(guard) || ...)); }, guards_);
    return fault;
  }

  Guard& ends_;
  std::tuple<Guards...> guards_;
  Guard* holder_ = nullptr;
};

}  // namespace postern::proxy
