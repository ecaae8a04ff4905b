// The only way out: resolves a name, applies the address guard, and tries what is left in turn.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "userspace-proxy/destination.hpp"
#include "userspace-proxy/io/link.hpp"
#include "userspace-proxy/upstream/resolver.hpp"

namespace postern::proxy {

struct Services;

// It must not outlive the settings that hold `rule`. A destination without a host must have been judged.
class Dial {
 public:
  Dial(Services& services, Task& owner, const Destination& destination, const EgressRule& rule);

  // While it is pending, the owner will be run again.
  Progress advance();

  const Address& address() const { return candidates_[next_ - 1]; }
  std::unique_ptr<Socket> take_socket() { return std::move(socket_); }
  const Fault& fault() const { return fault_; }

 private:
  void guard(const Resolution& resolution);
  void start_next();
  void give_up(int error);

  Services& services_;
  Task& owner_;
  const EgressRule& rule_;
  std::uint16_t port_;
  std::shared_ptr<const Resolution> resolution_;
  std::vector<Address> candidates_;
  std::size_t next_ = 0;
  std::unique_ptr<Socket> socket_;
  Timer patience_;
  Fault fault_;
};

}  // namespace postern::proxy
