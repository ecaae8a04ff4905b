// Opens a tunnel to a target through the node's CONNECT proxy.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "userspace-proxy/codec/http1_reader.hpp"
#include "userspace-proxy/upstream/dial.hpp"

namespace postern::proxy {

// It must not outlive the settings, which must have a proxy.
class ProxyTunnel {
 public:
  ProxyTunnel(Network& network, Task& owner, const Target& target);

  // While it is pending, the owner will be run again.
  Progress advance();

  // Nothing that the target has sent has been taken from it.
  std::unique_ptr<Socket> take_socket() { return std::move(socket_); }
  const Fault& fault() const { return fault_; }

 private:
  Progress connect();
  Progress shake_hands();
  Progress ask();
  Progress read_answer();
  Progress fail(Reason reason, std::string detail);

  Network& network_;
  Task& owner_;
  const ParentProxy& proxy_;
  std::string authority_;
  std::shared_ptr<const Resolution> resolution_;
  std::optional<AddressRace> race_;
  std::unique_ptr<Link> handshake_;  // with an https proxy, until it is done
  const Link* carrier_ = nullptr;    // that link, also once the socket owns it
  std::unique_ptr<Socket> socket_;
  Secret request_;
  std::size_t sent_ = 0;
  Http1Reader reader_{Http1Reader::Side::origin};
  Timer deadline_;
  bool late_ = false;
  Fault fault_;
};

}  // namespace postern::proxy
