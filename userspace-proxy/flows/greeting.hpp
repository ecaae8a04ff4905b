// A TLS connection until it is known to be passed or inspected: its ClientHello, then any handshake.
#pragma once

#include <memory>

#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/flows/tls_flow.hpp"

namespace postern::proxy {

class Greeting final : public TlsFlow {
 public:
  Greeting(Services& services, Destination destination, std::unique_ptr<Socket> socket);

  void review() override;

 private:
  bool advance() override;
  bool read_hello();
  bool route();
  bool relay_as_tcp();
  bool shake_hands();
  void record(const Fault& fault) override;
  ConnectionDecision judge() const;
};

// Hands a link whose handshake is complete to the codec that was agreed on.
void serve_requests(Services& services, Destination destination, std::unique_ptr<Link> link);

// The fatal alerts with which a connection is refused, so that the client has something to show.
enum class Alert : std::uint8_t { access_denied = 49, internal_error = 80, unrecognized_name = 112 };
void send_alert(Socket& socket, Alert alert);

}  // namespace postern::proxy
