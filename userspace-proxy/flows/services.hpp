// What the flows of one worker share.
#pragma once

#include <memory>

#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/flows/flow.hpp"
#include "userspace-proxy/learn/lessons.hpp"
#include "userspace-proxy/pipeline/exchange.hpp"
#include "userspace-proxy/relay/pipes.hpp"
#include "userspace-proxy/tls/client_tls.hpp"
#include "userspace-proxy/upstream/network.hpp"

namespace postern::proxy {

// Each member may use those above it. The pointers are set by the first configuration, before any flow.
struct Services : Network {
  Services(EventLoop& loop, StateWriter& state, Recorder::Listener listener)
      : Network(loop), recorder(state, std::move(listener)) {}

  Recorder recorder;
  std::unique_ptr<ClientTls> client_tls;
  Pipes pipes;
  Pipeline pipeline{settings, recorder, origins};
  Lessons lessons;
  Flows flows;
  bool draining = false;
};

}  // namespace postern::proxy
