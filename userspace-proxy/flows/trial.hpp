// In learn mode, a TLS connection that no rule names, from its ClientHello to its first request. It is
// inspected unless something is known to stand in the way, and then it is passed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/flows/tls_flow.hpp"
#include "userspace-proxy/upstream/connector.hpp"

namespace postern::proxy {

class Trial final : public TlsFlow {
 public:
  // `rule` is learn mode's own, which outlives all settings.
  Trial(Services& services, Destination destination, std::unique_ptr<Socket> socket, ClientHelloReader hello,
        const EgressRule& rule);

  void review() override;

 private:
  enum class Phase : std::uint8_t {
    probing,  // a handshake of our own with the origin, while the client can still be passed
    shaking_hands,
    listening,  // for the client's first bytes
    settled,    // it is taken for HTTP
  };

  bool advance() override;
  void record(const Fault& fault) override;
  bool choose();
  void on_probed(const Connected& outcome);
  bool pass(std::string_view obstacle);
  bool inspect();
  bool shake_hands();
  bool listen();
  bool note_hang_up();

  const EgressRule& rule_;
  Target target_;
  std::optional<Connector> probe_;
  std::optional<Reason> probe_failure_;
  Phase phase_ = Phase::probing;
  bool announced_ = false;  // by ALPN, the client or the origin has said that it speaks HTTP
};

}  // namespace postern::proxy
