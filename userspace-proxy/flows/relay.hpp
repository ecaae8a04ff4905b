// A connection whose bytes go through unread: passed TLS, a tcp rule, or an address rule.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "common/policy/requests/matcher.hpp"
#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/relay/conduit.hpp"
#include "userspace-proxy/upstream/dial.hpp"

namespace postern::proxy {

class Relay final : public Flow {
 public:
  // The settings must allow the destination. `preface` has been read from the client already. `note` begins
  // the record's detail.
  Relay(Services& services, Destination destination, std::unique_ptr<Socket> client,
        std::string_view preface = {}, std::string note = {});

  // Goes on with a connection that was dialled under the settings in force.
  void take_origin(std::unique_ptr<Socket> origin, const std::optional<Address>& address);
  void review() override;

 private:
  bool advance() override;
  void cut(const Fault& fault) override;
  Decision judge() const;
  UploadBudget budget() const;
  bool connect();
  bool refuse(const Fault& fault);
  bool move_bytes();
  void pass_reset_on();
  void record(Fault outcome);

  Destination destination_;
  std::string note_;
  OpenFlow flow_;
  const EgressRule* rule_;
  std::unique_ptr<Socket> client_;
  std::unique_ptr<Socket> origin_;
  std::optional<Address> address_;
  std::optional<Dial> dial_;
  Conduit outward_;
  Conduit inward_;
  std::optional<Timer> last_call_;
};

}  // namespace postern::proxy
