// Judges names, connections and addresses, for the worker and for the kernel's tables alike. Matcher adds
// requests, which root has no need of.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/policy/policy.hpp"
#include "common/reason.hpp"

namespace postern {

enum class Transport : std::uint8_t { tcp, udp };

// Its views point into the matcher's policy.
struct Decision {
  Reason reason = Reason::closed;
  std::string_view rule_name;        // the egress, ingress or deny entry that decided, if one did
  const EgressRule* rule = nullptr;  // set when an egress rule allows

  bool allowed() const { return reason == Reason::allowed; }
};

struct NameDecision : Decision {
  bool wildcard = false;  // only a wildcard allows it, so it counts against the limit on names
};

struct ConnectionDecision : Decision {
  Protocol protocol = Protocol::tls;
  bool inspect = false;  // always set for Protocol::http
};

// Learn mode allows by rules of its own, which stand behind the policy's. This is what would have been
// refused without the one so named; Reason::none for any other rule.
Reason learnt_reason(std::string_view rule_name);

// Hosts must come from normalize_host(). No call allocates, and none slows down as rules for other hosts
// or addresses are added.
class ConnectionMatcher {
 public:
  // `node_allowed` is the operator's --allow-addresses. The address guard takes `node_local` for private.
  ConnectionMatcher(Policy policy, std::vector<Cidr> node_allowed, std::vector<Cidr> node_local = {});
  ConnectionMatcher(const ConnectionMatcher&) = delete;
  ConnectionMatcher& operator=(const ConnectionMatcher&) = delete;
  ConnectionMatcher(ConnectionMatcher&&) noexcept;
  ConnectionMatcher& operator=(ConnectionMatcher&&) noexcept;
  ~ConnectionMatcher();

  const Policy& policy() const;
  const std::vector<Cidr>& node_allowed() const;
  const std::vector<Cidr>& node_local() const;
  // Where a rule stands in the policy's egress; nothing for one of learn mode's.
  std::optional<std::size_t> place_of(const EgressRule& rule) const;

  // May the sandbox resolve this name?
  NameDecision judge_name(std::string_view host) const;
  ConnectionDecision judge_connection(std::string_view host, std::uint16_t port) const;

  // These three take a range so that the kernel's tables can be compiled from them: an entry matches
  // if it holds all of the range. Pass Cidr::of(address) for one address. Port 0 stands for a port that
  // no entry lists.

  // May the sandbox dial this address itself? A rule's cidrs count as its allowAddresses, but reach
  // loopback only if they lie within it.
  Decision judge_address(const Cidr& range, std::uint16_t port, Transport transport) const;
  Decision judge_inbound(const Cidr& source, std::uint16_t port) const;
  // The address guard and deny's cidrs, for what one of `rule`'s hosts resolved to.
  Decision judge_resolved(const EgressRule& rule, const Cidr& range, std::uint16_t port) const;

 protected:
  struct Index;
  const Index& index() const { return *index_; }

 private:
  std::unique_ptr<const Index> index_;
};

}  // namespace postern
