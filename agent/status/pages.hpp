// Answers Prometheus, and the kubelet's probes.
#pragma once

#include "agent/front/http_server.hpp"
#include "agent/front/manager_link.hpp"

namespace postern {

HttpService status_pages(ManagerLink& manager, bool has_probes);

}  // namespace postern
