// Makes a new link to an origin for inspected requests: a dial, then a verified handshake if it speaks TLS.
#pragma once

#include <functional>
#include <memory>

#include "userspace-proxy/upstream/dial.hpp"

namespace postern::proxy {

class Connector final : public Task {
 public:
  // Called once, from the agenda, and may destroy the connector. Without a link, the outcome says why;
  // with one, it holds the address.
  using Handler = std::function<void(std::unique_ptr<Link> link, Fault outcome)>;

  Connector(Services& services, const Destination& destination, const EgressRule& rule, Handler handler);

 private:
  void run() override;
  void shake_hands();
  void finish(Reason reason, std::string detail = {});

  Services& services_;
  const Destination& destination_;
  Handler handler_;
  Dial dial_;
  std::unique_ptr<Link> link_;
  Timer deadline_;
  bool late_ = false;
};

}  // namespace postern::proxy
