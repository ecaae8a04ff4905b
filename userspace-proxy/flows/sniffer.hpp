// In learn mode, a connection to a port with no usual protocol, until one side has spoken.
#pragma once

#include <memory>
#include <optional>

#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/upstream/dial.hpp"

namespace postern::proxy {

class Sniffer final : public Flow {
 public:
  // `rule` is learn mode's own, which outlives all settings.
  Sniffer(Services& services, Destination destination, std::unique_ptr<Socket> client,
          const EgressRule& rule);

  void review() override;

 private:
  bool advance() override;
  void cut(const Fault& fault) override;
  ConnectionDecision judge() const;
  bool origin_is_silent();
  bool hand_over(Protocol protocol);

  Destination destination_;
  OpenFlow flow_;
  const EgressRule& rule_;
  std::unique_ptr<Socket> client_;
  std::unique_ptr<Socket> origin_;
  std::optional<Address> address_;
  std::optional<Dial> dial_;
  Timer head_start_;
  bool may_dial_ = false;
};

}  // namespace postern::proxy
