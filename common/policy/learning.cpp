#include "common/policy/learning.hpp"

#include <map>

namespace postern {
namespace {

constexpr std::string_view kLearningPrefix = "learn:";

const auto& learning_rules() {
  static const auto kRules = [] {
    std::map<std::pair<Reason, Protocol>, EgressRule> rules;
    for (const Reason refusal :
         {Reason::address_not_allowed, Reason::host_not_allowed, Reason::port_not_allowed,
          Reason::request_not_allowed, Reason::git_not_allowed, Reason::ref_not_allowed,
          Reason::graphql_not_allowed, Reason::mcp_not_allowed}) {
      for (const Protocol protocol : {Protocol::tls, Protocol::http, Protocol::tcp}) {
        rules[{refusal, protocol}] = {.name = std::string(kLearningPrefix) + reason_name(refusal),
                                      .protocol = protocol,
                                      .upgrade = {"websocket"}};
      }
    }
    return rules;
  }();
  return kRules;
}

}  // namespace

const EgressRule& learning_rule(Reason refusal, Protocol protocol) {
  return learning_rules().at({refusal, protocol});
}

Reason learnt_reason(std::string_view rule_name) {
  if (!rule_name.starts_with(kLearningPrefix)) return Reason::none;
  for (const auto& [key, rule] : learning_rules()) {
    if (rule.name == rule_name) return key.first;
  }
  return Reason::none;
}

Protocol usual_protocol(std::uint16_t port) {
  if (port == 443) return Protocol::tls;
  return port == 80 ? Protocol::http : Protocol::tcp;
}

bool is_left_to_learning(const ConnectionDecision& decision) {
  return decision.allowed() && !decision.inspect && learnt_reason(decision.rule_name) != Reason::none;
}

bool carries(const ConnectionDecision& decision, Protocol protocol) {
  return decision.allowed() && (decision.protocol == protocol || is_left_to_learning(decision));
}

}  // namespace postern
