// Reads what a Git LFS batch call asks for, which decides whether it is a fetch or a push.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/guards/guard.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// git-lfs names 100 objects in a call, in about 10 KiB.
constexpr std::size_t kMaxLfsBatchBytes = std::size_t{256} << 10U;

// `unread` unless every origin would read the same operation in it.
LfsOperation read_lfs_operation(const Head& request, std::string_view body);

// Under a `git` rule, holds a batch call until its operation is known.
class LfsBatchGuard final : public Guard {
 public:
  using Guard::Guard;

  std::optional<Fault> on_head(Head& request) override;
  std::optional<Fault> on_body(std::string_view bytes) override;
  std::optional<Fault> on_rule(const EgressRule& rule) override;
  bool collects() const override { return collecting_; }
  std::optional<Fault> end_collecting(Head& request) override;
  std::string_view held_body() const override { return body_; }
  void release_body() override { std::string().swap(body_); }

 private:
  std::string body_;
  bool collecting_ = false;
};

}  // namespace postern::proxy
