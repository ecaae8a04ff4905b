// Accepts connections a few at a time, and does not spin when descriptors or memory run out.
#pragma once

#include <functional>

#include "common/descriptor.hpp"
#include "userspace-proxy/io/event_loop.hpp"

namespace postern::proxy {

class Acceptor {
 public:
  // `last` says that the connection took the descriptor that is kept for such a shortage. The handler must
  // not destroy the acceptor.
  using Handler = std::function<void(Descriptor connection, bool last)>;

  Acceptor(EventLoop& loop, Descriptor listener, Handler handler);

 private:
  void accept_some();
  void keep_spare();

  Descriptor listener_;
  Descriptor spare_;
  Watch watch_;
  Timer pause_;
  Handler handler_;
};

}  // namespace postern::proxy
