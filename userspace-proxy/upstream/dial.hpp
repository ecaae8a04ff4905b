// The only way out: resolves a name, applies the address guard, and connects, through the proxy if one is
// set.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/upstream/address_race.hpp"
#include "userspace-proxy/upstream/resolver.hpp"

namespace postern::proxy {

class ProxyTunnel;
struct Network;

struct Target {
  std::string host;
  Address address;  // if there is no host; it must have been judged
  std::uint16_t port = 0;
};

// It must not outlive the settings that hold `rule`.
class Dial {
 public:
  Dial(Network& network, Task& owner, Target target, const EgressRule& rule);
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial();

  // While it is pending, the owner will be run again.
  Progress advance();

  // The origin's. Unknown if only the proxy could resolve its name.
  const std::optional<Address>& address() const { return address_; }
  std::unique_ptr<Socket> take_socket();
  const Fault& fault() const { return fault_; }

 private:
  bool choose_way(const Resolution& resolution);
  std::vector<Address> guard(const std::vector<Address>& addresses);

  Network& network_;
  Task& owner_;
  Target target_;
  const EgressRule& rule_;
  std::shared_ptr<const Resolution> resolution_;
  std::optional<Timer> lookup_deadline_;
  std::optional<AddressRace> race_;
  std::unique_ptr<ProxyTunnel> tunnel_;
  std::optional<Address> address_;
  Fault fault_;
};

}  // namespace postern::proxy
