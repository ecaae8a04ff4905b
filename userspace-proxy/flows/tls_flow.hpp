// What flows share that hold a TLS connection between its ClientHello and its first request.
#pragma once

#include <memory>
#include <utility>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/codec/client_hello.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/io/link.hpp"

namespace postern::proxy {

class TlsFlow : public Flow {
 protected:
  TlsFlow(Services& services, Destination destination, std::unique_ptr<Socket> socket,
          ClientHelloReader hello)
      : Flow(services),
        destination_(std::move(destination)),
        flow_(services.recorder),
        hello_(std::move(hello)),
        socket_(std::move(socket)),
        deadline_(services.agenda.loop()) {
    socket_->attach(*this);
  }

  virtual void record(const Fault& fault) = 0;

  void cut(const Fault& fault) final {
    if (ended()) return;
    record(fault);
    (link_ ? link_->socket() : *socket_).reset_on_close();
    end();
  }

  // Answers the ClientHello in the origin's place. If that fails, cuts the flow and returns false.
  bool start_tls() {
    link_ = std::make_unique<Link>(std::move(socket_));
    if (!link_->start_tls(services().client_tls->accept_as(destination_.host), hello_.bytes())) {
      cut({Reason::memory_limit});
      return false;
    }
    hello_ = {};
    return true;
  }

  Destination destination_;
  OpenFlow flow_;
  ClientHelloReader hello_;
  std::unique_ptr<Socket> socket_;  // until the link takes it
  std::unique_ptr<Link> link_;
  Timer deadline_;
};

}  // namespace postern::proxy
