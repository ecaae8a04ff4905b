// Makes a new link to an origin for inspected requests: a dial, then a verified handshake if it speaks TLS.
#pragma once

#include <functional>
#include <memory>

#include "userspace-proxy/tls/origin_tls.hpp"
#include "userspace-proxy/upstream/dial.hpp"

namespace postern::proxy {

struct Connected {
  std::unique_ptr<Link> link;
  bool speaks_http2 = false;
  Fault fault;  // why there is no link; with one, it holds the address
};

class Connector final : public Task {
 public:
  // Called once, from the agenda, and may destroy the connector.
  using Handler = std::function<void(Connected)>;

  // The target and the rule must outlive it.
  Connector(Network& network, const Target& target, const EgressRule& rule, bool secure, Versions versions,
            Handler handler);

 private:
  void run() override;
  void shake_hands();
  void finish(Reason reason, std::string detail = {});

  Network& network_;
  const Target& target_;
  bool secure_;
  Versions versions_;
  Handler handler_;
  Dial dial_;
  std::unique_ptr<Link> link_;
  Timer deadline_;
  bool late_ = false;
};

}  // namespace postern::proxy
