// A sandbox's two policies, which share one set of parameters, and the text in which they travel.
#pragma once

#include <boost/json/value.hpp>

#include "common/error.hpp"
#include "common/policy/loader/loader.hpp"
#include "common/policy/requests/matcher.hpp"
#include "postern/driver.hpp"

namespace postern::harness {

Parameters parameters_of(const PolicyText& policy, const Parameters& all);
Policy load(const PolicyText& policy, const Parameters& all);
// The names of the secrets that either policy needs, sorted.
std::vector<std::string> needed_secrets(const SandboxSpec& spec);

// One document, which the strict reader accepts. A plain number or truth value keeps its type.
boost::json::value yaml_as_json(std::string_view text, std::string_view source);
// The EgressPolicy itself, out of any list.
boost::json::object policy_document(const PolicyText& policy);

// Runs `task`, and throws its Error as Refused.
auto refusing(const auto& task) {
  try {
    return task();
  } catch (const Error& error) {
    throw Refused(error.what());
  }
}

}  // namespace postern::harness
