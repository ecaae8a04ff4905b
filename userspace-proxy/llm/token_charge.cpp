#include "userspace-proxy/llm/token_charge.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace postern::proxy::llm {

std::optional<Fault> TokenCharge::check_against(std::uint64_t spent) const {
  const std::uint64_t left = limit_ - std::min(limit_, spent);
  if (bound_.total() <= left) return std::nullopt;
  return Fault{
      Reason::token_limit,
      fmt::format("{} of {} tokens are left, and the call could use {} of input and {} of output{}{}", left,
                  limit_, bound_.input, bound_.output,
                  bound_.unmeasured.empty() ? "" : ", since a whole context could come with ",
                  bound_.unmeasured)};
}

std::optional<Fault> TokenCharge::check() const {
  if (spent_ == nullptr)
    return Fault{Reason::token_limit,
                 "the sandbox has had too many rules with a budget, or the agent's tmpfs is full"};
  return check_against(spent_->load());
}

std::optional<Fault> TokenCharge::reserve() {
  if (charged_) return std::nullopt;
  if (spent_ == nullptr) return check();
  // A draining worker spends from the same account.
  std::uint64_t spent = spent_->load();
  do {
    if (auto fault = check_against(spent)) return fault;
  } while (!spent_->compare_exchange_weak(spent, spent + bound_.total()));
  charged_ = bound_.total();
  return std::nullopt;
}

void TokenCharge::settle(std::uint64_t tokens) {
  if (!charged_) return;
  // The difference wraps round for a refund.
  spent_->fetch_add(tokens - *charged_);
  charged_ = tokens;
}

void TokenCharge::raise_to(std::uint64_t tokens) {
  if (charged_ && tokens > *charged_) settle(tokens);
}

}  // namespace postern::proxy::llm
