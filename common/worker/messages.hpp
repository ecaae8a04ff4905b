// Everything that the agent, the template process and a worker say to each other.
//
//   agent -> template   spawn        fork a worker; carries descriptors, never a secret
//   template -> agent   done|failed
//   agent -> worker     configure    the whole of its configuration, replacing the last at once
//   agent -> worker     drain        give up the listeners, finish open flows, then exit
//   agent -> worker     wake         is it alive? Either answer says so, since a worker of 0.1.0 refuses it
//   worker -> agent     done|failed  once for each of the three, in order; `failed` carries text
//   worker -> agent     wake         events wait in the state file
//   worker -> agent     demand       a request waits for the credential that it names, which is `on_demand`
//
// A worker can ask for nothing else. `request` is for the agent's other processes.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/messages/channel.hpp"
#include "common/messages/spawn.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/policy.hpp"
#include "common/secret.hpp"
#include "common/worker/limits.hpp"
#include "common/worker/parent_proxy.hpp"

namespace postern {

struct CredentialValue {
  Secret value;
  std::optional<std::chrono::system_clock::time_point> expiry;
  bool on_demand = false;  // it has no value yet, and is minted when a request needs it
};

// Where a worker resolves the names that it dials.
struct ResolverSettings {
  std::vector<Endpoint> servers;
  std::map<std::string, std::vector<Address>> hosts;  // answered without a query
  std::vector<std::string> search;  // domains that complete a short name, such as a Service's
};

// A worker serves nothing before its first.
struct Configuration {
  Policy policy;
  std::map<std::string, CredentialValue> credentials;  // by the credential's name
  std::string authority_certificate;                   // PEM
  Secret authority_key;                                // PEM
  std::string upstream_authorities;                    // PEM, trusted beside the public roots
  ResolverSettings resolver;
  std::vector<Cidr> allow_addresses;
  SyntheticRanges synthetic;
  bool answer_v6 = false;        // AAAA gets a synthetic address: the sandbox has only IPv6
  bool relay_addresses = false;  // TCP address rules are steered here too: the sandbox has no route
  bool ending = false;           // the sandbox is being closed, so the flows that this cuts are no denials
  Limits limits;
  std::optional<ParentProxy> proxy;
  std::vector<Cidr> local_addresses;
  std::string sandbox_name;  // for the command that lifts a denial
};

Secret encode(const Configuration& configuration);
// Throws Error.
Configuration decode_configuration(std::string_view body);

}  // namespace postern
