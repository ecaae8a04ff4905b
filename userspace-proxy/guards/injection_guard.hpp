// Gives a request, as it leaves, its rule's credentials and the name of its origin.
#pragma once

#include "userspace-proxy/guards/guard.hpp"

namespace postern::proxy {

class InjectionGuard final : public Guard {
 public:
  using Guard::Guard;

  // Credentials are in the head only for this call, so what is sent is always what is in force.
  std::optional<Fault> send_head(Head& request) override;
};

}  // namespace postern::proxy
