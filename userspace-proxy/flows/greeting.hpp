// A TLS connection until it is known to be passed or inspected: its ClientHello, then any handshake.
#pragma once

#include <memory>

#include "common/policy/matcher.hpp"
#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/codec/client_hello.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

class Greeting final : public Flow {
 public:
  Greeting(Services& services, Destination destination, std::unique_ptr<Socket> socket);

  void review() override;

 private:
  bool advance() override;
  void cut(const Fault& fault) override;
  bool read_hello();
  bool route();
  bool relay_as_tcp();
  bool shake_hands();
  void record(const Fault& fault);
  ConnectionDecision judge() const;

  Destination destination_;
  OpenFlow flow_;
  ClientHelloReader hello_;
  std::unique_ptr<Socket> socket_;  // until the link takes it
  std::unique_ptr<Link> link_;
  Timer deadline_;
};

// Hands a link whose handshake is complete to the codec that was agreed on.
void serve_requests(Services& services, Destination destination, std::unique_ptr<Link> link);

// The fatal alerts with which a connection is refused, so that the client has something to show.
enum class Alert : std::uint8_t { access_denied = 49, internal_error = 80, unrecognized_name = 112 };
void send_alert(Socket& socket, Alert alert);

}  // namespace postern::proxy
