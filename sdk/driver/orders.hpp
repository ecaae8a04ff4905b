// Checks what a caller asks of a driver, and puts it in the form that a holder takes.
#pragma once

#include "sdk/driver/protocol.hpp"

namespace postern::harness {

// All of these throw Refused.

// Reads the secrets that the policies name.
StartOrder order_for(const SandboxSpec& spec);
RunOrder order_for(const Invocation& invocation, const fs::path& workspace, const Secrets& secrets);
void check_invocation(const Invocation& invocation);
void refuse_secret_in(std::string_view text, std::string_view what, const Secrets& secrets);

// Looks for a secret in a command's input, also across its pieces.
class InputWatch {
 public:
  explicit InputWatch(const Secrets& secrets) : secrets_(secrets) {}

  void take(std::string_view piece);

 private:
  const Secrets& secrets_;
  std::string tail_;
};

}  // namespace postern::harness
