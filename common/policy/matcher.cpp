#include "common/policy/matcher.hpp"

#include <strings.h>

#include <algorithm>

#include "common/policy/address_guard.hpp"
#include "common/policy/git.hpp"
#include "common/policy/learning.hpp"
#include "common/policy/path.hpp"
#include "common/policy/path_index.hpp"
#include "common/policy/query.hpp"
#include "common/policy/rule_index.hpp"

namespace postern {
namespace {

using Purpose = PathPattern::Purpose;

constexpr std::uint16_t kEveryPort = 0;
constexpr std::uint8_t kLoopbackV4Bits = 104;
constexpr std::uint8_t kLoopbackV6Bits = 128;

bool covers(const std::vector<Cidr>& ranges, const Cidr& range) {
  return std::ranges::any_of(ranges, [&](const Cidr& wider) { return wider.contains(range); });
}

struct Question {
  std::string_view method;
  RequestPath path;
  std::string_view query;
  std::optional<GitRequest> git;
};

struct Answer {
  Match match = Match::no;
  Reason doubt = Reason::ambiguous_path;  // why, if the match is ambiguous
};

// What an egress or deny entry asks beyond the host.
class Conditions {
 public:
  Conditions(std::vector<std::uint16_t> ports, const std::vector<RequestCondition>& http,
             const GitAccess& git, Purpose purpose)
      : ports_(std::move(ports)), git_(git), every_request_(http.empty() && git.empty()), purpose_(purpose) {
    std::ranges::sort(ports_);
    for (const RequestCondition& condition : http) {
      Request& request = requests_.emplace_back(Request{&condition.methods, {}, &condition.query});
      for (const std::string& path : condition.paths) request.paths.emplace_back(path, purpose);
    }
  }

  bool has_port(std::uint16_t port) const {
    return (purpose_ == Purpose::deny && ports_.empty()) || std::ranges::binary_search(ports_, port);
  }

  Answer match(const Question& question) const {
    if (every_request_) return {Match::yes};
    Answer best{question.git ? git_.match(*question.git) : Match::no};
    for (const Request& request : requests_) {
      if (best.match == Match::yes) break;
      if (!has_method(*request.methods, question.method)) continue;
      if (const Answer answer = match_target(request, question); answer.match > best.match) best = answer;
    }
    return best;
  }

  // Does `accept` take any method that the entry names?
  template <typename Accept>
  bool names_method(const Accept& accept) const {
    return std::ranges::any_of(
        requests_, [&](const Request& request) { return std::ranges::any_of(*request.methods, accept); });
  }

 private:
  struct Request {
    const std::vector<std::string>* methods;
    std::vector<PathPattern> paths;
    const std::vector<QueryCondition>* query;
  };

  Answer match_target(const Request& request, const Question& question) const {
    Match path = request.paths.empty() ? Match::yes : Match::no;
    for (const PathPattern& pattern : request.paths) {
      path = std::max(path, pattern.match(question.path));
      if (path == Match::yes) break;
    }
    Match all = path;
    for (const QueryCondition& condition : *request.query) {
      if (all != Match::no) all = std::min(all, match_query(condition, question.query, purpose_));
    }
    return {all, path == Match::yes ? Reason::ambiguous_query : Reason::ambiguous_path};
  }

  // Some origins take "delete" for DELETE, so an entry that denies ignores case.
  bool has_method(const std::vector<std::string>& methods, std::string_view method) const {
    return methods.empty() || std::ranges::any_of(methods, [&](const std::string& listed) {
             if (purpose_ == Purpose::allow) return listed == method;
             return listed.size() == method.size() &&
                    ::strncasecmp(listed.data(), method.data(), method.size()) == 0;
           });
  }

  std::vector<std::uint16_t> ports_;
  std::vector<Request> requests_;
  GitPatterns git_;
  bool every_request_;
  Purpose purpose_;
};

}  // namespace

struct Matcher::Index {
  Policy policy;
  std::vector<Cidr> node_allowed;
  std::vector<Cidr> node_local;

  std::vector<Conditions> egress_conditions;
  std::vector<Conditions> deny_conditions;
  HostIndex egress_hosts;
  PathIndex egress_paths;
  HostIndex deny_hosts;
  RangeIndex tcp_ranges;
  RangeIndex udp_ranges;
  RangeIndex deny_ranges;
  RangeIndex ingress_ranges;
  RangeIndex local_ranges;

  Index(Policy resolved, std::vector<Cidr> allowed, std::vector<Cidr> local)
      : policy(std::move(resolved)), node_allowed(std::move(allowed)), node_local(std::move(local)) {
    const auto add = [](RangeIndex& index, const auto& ranges, const auto& ports, Place place) {
      for (const Cidr& range : ranges) {
        for (const std::uint16_t port : ports) index.add(range, port, place);
      }
    };
    for (Place place = 0; const EgressRule& rule : policy.egress) {
      egress_conditions.emplace_back(rule.ports, rule.http, rule.git, Purpose::allow);
      for (const std::string& host : rule.hosts) egress_hosts.add(host, place);
      egress_paths.add(rule, place);
      add(rule.protocol == Protocol::udp ? udp_ranges : tcp_ranges, rule.cidrs, rule.ports, place++);
    }
    const std::vector<std::uint16_t> every_port{kEveryPort};
    add(local_ranges, node_local, every_port, 0);
    for (Place place = 0; const DenyRule& rule : policy.deny) {
      deny_conditions.emplace_back(rule.ports, rule.http, GitAccess{}, Purpose::deny);
      for (const std::string& host : rule.hosts) deny_hosts.add(host, place);
      add(deny_ranges, rule.cidrs, rule.ports.empty() ? every_port : rule.ports, place++);
    }
    const std::vector<Cidr> anywhere{Cidr::parse("0.0.0.0/0").value(), Cidr::parse("::/0").value()};
    for (Place place = 0; const IngressRule& rule : policy.ingress) {
      add(ingress_ranges, rule.cidrs.empty() ? anywhere : rule.cidrs, rule.ports, place++);
    }
  }

  Decision allowed_by(Place place) const {
    return {Reason::allowed, policy.egress[place].name, &policy.egress[place]};
  }

  Decision denied_by(Place place) const { return {Reason::denied_by_rule, policy.deny[place].name}; }

  Decision unless_learning(const Decision& refusal, Protocol protocol) const {
    if (policy.mode != Mode::learn) return refusal;
    const EgressRule& rule = learning_rule(refusal.reason, protocol);
    return {Reason::allowed, rule.name, &rule};
  }

  // The deny entry that refuses a whole connection. Raw TCP shows no requests, so there any entry does.
  Place connection_denial(std::string_view host, std::uint16_t port, Protocol protocol) const {
    return deny_hosts.first(host, [&](Place place) {
      return deny_conditions[place].has_port(port) &&
             (policy.deny[place].http.empty() || protocol == Protocol::tcp);
    });
  }

  Place range_denial(const Cidr& range, std::uint16_t port) const {
    return std::min(deny_ranges.first(range, port), deny_ranges.first(range, kEveryPort));
  }

  Reach reach(const Cidr& range) const {
    const Reach usual = reach_of(range);
    return usual == Reach::global && local_ranges.first(range, kEveryPort) != kNowhere ? Reach::local : usual;
  }

  // All of judge_connection() but whether to inspect.
  Decision admit(std::string_view host, std::uint16_t port) const {
    const Place rule = egress_hosts.first(host, [&](Place p) { return egress_conditions[p].has_port(port); });
    const Protocol unnamed = policy.mode == Mode::learn ? usual_protocol(port) : Protocol::tls;
    const Protocol protocol = rule == kNowhere ? unnamed : policy.egress[rule].protocol;
    if (const Place denial = connection_denial(host, port, protocol); denial != kNowhere) {
      return denied_by(denial);
    }
    if (rule != kNowhere) return allowed_by(rule);
    const bool known = egress_hosts.first(host, [](Place) { return true; }) != kNowhere;
    return unless_learning({known ? Reason::port_not_allowed : Reason::host_not_allowed}, protocol);
  }
};

Matcher::Matcher(Policy policy, std::vector<Cidr> node_allowed, std::vector<Cidr> node_local)
    : index_(
          std::make_unique<const Index>(std::move(policy), std::move(node_allowed), std::move(node_local))) {}
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher& Matcher::operator=(Matcher&&) noexcept = default;
Matcher::~Matcher() = default;

const Policy& Matcher::policy() const {
  return index_->policy;
}

const std::vector<Cidr>& Matcher::node_allowed() const {
  return index_->node_allowed;
}

const std::vector<Cidr>& Matcher::node_local() const {
  return index_->node_local;
}

std::optional<std::size_t> Matcher::place_of(const EgressRule& rule) const {
  if (learnt_reason(rule.name) != Reason::none) return std::nullopt;
  return static_cast<std::size_t>(&rule - index_->policy.egress.data());
}

NameDecision Matcher::judge_name(std::string_view host) const {
  const Index& index = *index_;
  Place denial = index.connection_denial(host, kEveryPort, Protocol::tls);
  if (denial != kNowhere) return {index.denied_by(denial)};

  const auto has_open_port = [&](Place place) {
    const EgressRule& rule = index.policy.egress[place];
    return std::ranges::any_of(rule.ports, [&](std::uint16_t port) {
      const Place found = index.connection_denial(host, port, rule.protocol);
      denial = std::min(denial, found);
      return found == kNowhere;
    });
  };
  if (const Place rule = index.egress_hosts.first(host, has_open_port); rule != kNowhere) {
    return {index.allowed_by(rule), index.egress_hosts.first_exact(host, has_open_port) == kNowhere};
  }
  if (denial != kNowhere) return {index.denied_by(denial)};
  return {index.unless_learning({Reason::host_not_allowed}, Protocol::tls), true};
}

ConnectionDecision Matcher::judge_connection(std::string_view host, std::uint16_t port) const {
  const Index& index = *index_;
  const Decision decision = index.admit(host, port);
  if (!decision.allowed()) return {decision};
  const Protocol protocol = decision.rule->protocol;
  if (protocol != Protocol::tls) return {decision, protocol, protocol == Protocol::http};

  const auto rule_sees_requests = [&](Place place) {
    return index.egress_conditions[place].has_port(port) && index.policy.egress[place].sees_requests();
  };
  // A deny entry that did not refuse the connection has request conditions.
  const auto denial_sees_requests = [&](Place place) { return index.deny_conditions[place].has_port(port); };
  return {decision, protocol,
          index.egress_hosts.first(host, rule_sees_requests) != kNowhere ||
              index.deny_hosts.first(host, denial_sees_requests) != kNowhere};
}

Decision Matcher::judge_request(std::string_view host, std::uint16_t port, std::string_view method,
                                std::string_view path, std::string_view query, LfsOperation operation) const {
  const Index& index = *index_;
  const Decision connection = index.admit(host, port);
  if (!connection.allowed()) return connection;

  // Each search ends at the first entry that might match. The last answer noted is that entry's, since an
  // index only ever asks about places before the best so far.
  const Question question{method, RequestPath(path), query, read_git_request(method, path, query, operation)};
  Answer answer;
  const auto might_match = [&](const std::vector<Conditions>& conditions) {
    return [&](Place place) {
      if (!conditions[place].has_port(port)) return false;
      const Answer found = conditions[place].match(question);
      if (found.match != Match::no) answer = found;
      return found.match != Match::no;
    };
  };
  if (const Place place = index.deny_hosts.first(host, might_match(index.deny_conditions));
      place != kNowhere) {
    if (answer.match == Match::yes) return index.denied_by(place);
    return {answer.doubt, index.policy.deny[place].name};
  }
  const auto might_allow = might_match(index.egress_conditions);
  const bool literal = question.path.has_one_reading() && path.find('%') == std::string_view::npos;
  if (const Place place = literal ? index.egress_paths.first(host, path, might_allow)
                                  : index.egress_hosts.first(host, might_allow);
      place != kNowhere) {
    if (answer.match == Match::yes) return index.allowed_by(place);
    return {answer.doubt, index.policy.egress[place].name};
  }
  if (!place_of(*connection.rule)) return connection;
  const Protocol protocol = connection.rule->protocol;
  const auto is_git_rule = [&](Place place) {
    return index.egress_conditions[place].has_port(port) && !index.policy.egress[place].git.empty();
  };
  const Place git_rule = question.git ? index.egress_hosts.first(host, is_git_rule) : kNowhere;
  if (git_rule == kNowhere) return index.unless_learning({Reason::request_not_allowed}, protocol);
  return index.unless_learning({Reason::git_not_allowed, index.policy.egress[git_rule].name}, protocol);
}

bool Matcher::method_matters(std::string_view host, std::uint16_t port, std::string_view method,
                             std::string_view path, std::string_view query) const {
  const Index& index = *index_;
  const EgressRule* rule = judge_request(host, port, method, path, query).rule;
  const auto differs = [&](std::string_view other) {
    return judge_request(host, port, other, path, query).rule != rule;
  };
  const auto names_one = [&](const std::vector<Conditions>& conditions) {
    return [&](Place place) { return conditions[place].names_method(differs); };
  };
  // No method is empty, so that one stands for all that no entry names.
  return differs("") || index.deny_hosts.first(host, names_one(index.deny_conditions)) != kNowhere ||
         index.egress_hosts.first(host, names_one(index.egress_conditions)) != kNowhere;
}

Decision Matcher::judge_address(const Cidr& range, std::uint16_t port, Transport transport) const {
  const Index& index = *index_;
  if (const Place denial = index.range_denial(range, port); denial != kNowhere)
    return index.denied_by(denial);
  const Reach reach = index.reach(range);
  if (reach == Reach::never) return {Reason::multicast};

  const RangeIndex& ranges = transport == Transport::udp ? index.udp_ranges : index.tcp_ranges;
  if (range.base.is_loopback()) {
    const Place rule = ranges.first(range, port, range.base.is_v4() ? kLoopbackV4Bits : kLoopbackV6Bits);
    return rule == kNowhere ? Decision{Reason::foreign_loopback} : index.allowed_by(rule);
  }
  const Place rule = ranges.first(range, port);
  if (rule == kNowhere) {
    const Decision refusal{Reason::address_not_allowed};
    return reach == Reach::global ? index.unless_learning(refusal, Protocol::tcp) : refusal;
  }
  if (reach == Reach::metadata && !covers(index.node_allowed, range)) {
    return {Reason::metadata_address, index.policy.egress[rule].name};
  }
  return index.allowed_by(rule);
}

Decision Matcher::judge_inbound(const Cidr& source, std::uint16_t port) const {
  const Place rule = index_->ingress_ranges.first(source, port);
  if (rule == kNowhere) return {Reason::inbound_not_allowed};
  return {Reason::allowed, index_->policy.ingress[rule].name};
}

Decision Matcher::judge_resolved(const EgressRule& rule, const Cidr& range, std::uint16_t port) const {
  const Index& index = *index_;
  if (const Place denial = index.range_denial(range, port); denial != kNowhere)
    return index.denied_by(denial);
  const Reach reach = index.reach(range);
  if (reach == Reach::never) return {Reason::multicast, rule.name};
  if (reach != Reach::global) {
    const bool by_rule = covers(rule.allow_addresses, range);
    const bool by_node = covers(index.node_allowed, range);
    if (reach == Reach::metadata && !(by_rule && by_node)) return {Reason::metadata_address, rule.name};
    if (!by_rule && !by_node) return {Reason::private_address, rule.name};
  }
  return {Reason::allowed, rule.name, &rule};
}

}  // namespace postern
