// What dials and connections to origins share.
#pragma once

#include <memory>

#include "userspace-proxy/io/agenda.hpp"
#include "userspace-proxy/io/allowance.hpp"
#include "userspace-proxy/settings/settings.hpp"
#include "userspace-proxy/tls/origin_tls.hpp"
#include "userspace-proxy/upstream/origin_pool.hpp"
#include "userspace-proxy/upstream/resolver.hpp"

namespace postern::proxy {

// Each member may use those above it. The pointers are set by the first configuration, before any flow.
struct Network {
  explicit Network(EventLoop& loop) : agenda(loop) {}

  Agenda agenda;
  Allowance allowance;
  LiveSettings settings;
  std::unique_ptr<Resolver> resolver;
  std::unique_ptr<OriginTls> origin_tls;
  OriginPool origins{*this};
};

}  // namespace postern::proxy
