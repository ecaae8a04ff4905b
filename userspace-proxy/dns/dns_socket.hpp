// DNS over UDP.
#pragma once

#include "common/descriptor.hpp"
#include "userspace-proxy/io/event_loop.hpp"

namespace postern::proxy {

class Responder;

class DnsSocket {
 public:
  DnsSocket(EventLoop& loop, Descriptor socket, Responder& responder);

 private:
  void answer_some();

  Descriptor socket_;
  Watch watch_;
  Responder& responder_;
};

}  // namespace postern::proxy
