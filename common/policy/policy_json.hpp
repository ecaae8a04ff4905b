// The resolved policy as JSON, for workers and state files, and its digest.
#pragma once

#include <boost/json/fwd.hpp>
#include <string>

#include "common/policy/policy.hpp"

namespace postern {

boost::json::value policy_to_json(const Policy& policy);
// Throws Error on an unknown field, or a missing one that every release writes,
// so that no reader drops a restriction.
Policy policy_from_json(const boost::json::value& json);
// "sha256:<hex>" over the resolved policy: the same however its file was saved.
std::string policy_digest(const Policy& policy);

}  // namespace postern
