// Words a node's metrics for Prometheus.
#pragma once

#include <string>

#include "agent/manager/daemon/requests.hpp"

namespace postern {

std::string prometheus_text(request::Metrics metrics);

}  // namespace postern
