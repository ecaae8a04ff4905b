// A policy after loading: validated, normalised, and with its parameters filled in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/address.hpp"

namespace postern {

enum class Protocol : std::uint8_t { tls, http, tcp, udp };

struct Credential {
  std::string name;
  std::string secret;  // the name under which whoever starts the sandbox supplies the value
  std::string env;     // where the sandbox finds a placeholder; may be empty
};

// An empty list matches everything.
struct RequestCondition {
  std::vector<std::string> methods;
  std::vector<std::string> paths;
};

struct Injection {
  enum class Kind : std::uint8_t { header, basic };

  std::string credential;
  Kind kind = Kind::header;
  std::string name;    // the header's, in lower case; or Basic's user
  std::string prefix;  // header only
};

struct EgressRule {
  std::string name;  // as written, or its place: "egress[0]"
  std::vector<std::string> hosts;
  std::vector<Cidr> cidrs;
  std::vector<std::uint16_t> ports;  // never empty
  Protocol protocol = Protocol::tls;
  bool inspect = false;
  std::vector<Cidr> allow_addresses;
  std::vector<RequestCondition> http;  // empty: every request
  std::vector<Injection> inject;
};

struct DenyRule {
  std::string name;
  std::vector<std::string> hosts;
  std::vector<Cidr> cidrs;
  std::vector<std::uint16_t> ports;    // empty: every port
  std::vector<RequestCondition> http;  // empty: the whole connection
};

// Admits inbound TCP.
struct IngressRule {
  std::string name;
  std::vector<std::uint16_t> ports;  // never empty
  std::vector<Cidr> cidrs;           // empty: from anywhere
};

struct Policy {
  std::string name;
  std::vector<Credential> credentials;
  std::vector<DenyRule> deny;
  std::vector<EgressRule> egress;
  std::vector<IngressRule> ingress;
};

}  // namespace postern
