// Answers Prometheus, and the kubelet's probes.
#pragma once

#include "agent/front/core_link.hpp"
#include "agent/front/http_server.hpp"

namespace postern {

HttpService status_pages(CoreLink& core, bool has_probes);

}  // namespace postern
