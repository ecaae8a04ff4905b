// What the flows of one worker share.
#pragma once

#include <memory>

#include "userspace-proxy/flow.hpp"
#include "userspace-proxy/http/exchange.hpp"
#include "userspace-proxy/learn/lessons.hpp"
#include "userspace-proxy/recorder.hpp"
#include "userspace-proxy/relay/pipes.hpp"
#include "userspace-proxy/settings.hpp"
#include "userspace-proxy/tls/client_tls.hpp"
#include "userspace-proxy/tls/origin_tls.hpp"
#include "userspace-proxy/upstream/origin_pool.hpp"
#include "userspace-proxy/upstream/resolver.hpp"

namespace postern::proxy {

// Each member may use those above it. The pointers are set by the first configuration, before any flow.
struct Services {
  Services(EventLoop& loop, StateWriter& state, Recorder::Listener listener)
      : agenda(loop), recorder(state, std::move(listener)) {}

  Agenda agenda;
  Allowance allowance;
  Recorder recorder;
  LiveSettings settings;
  std::unique_ptr<Resolver> resolver;
  std::unique_ptr<ClientTls> client_tls;
  std::unique_ptr<OriginTls> origin_tls;
  Pipes pipes;
  OriginPool origins{*this};
  Pipeline pipeline{settings, recorder, origins};
  Lessons lessons;
  Flows flows;
  bool draining = false;
};

}  // namespace postern::proxy
