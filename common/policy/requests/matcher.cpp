#include "common/policy/requests/matcher.hpp"

#include <strings.h>

#include <algorithm>

#include "common/policy/matcher_index.hpp"
#include "common/policy/requests/git.hpp"
#include "common/policy/requests/guarded_paths.hpp"
#include "common/policy/requests/path.hpp"
#include "common/policy/requests/path_index.hpp"
#include "common/policy/requests/query.hpp"

namespace postern {
namespace {

using Purpose = PathPattern::Purpose;

struct Question {
  std::string_view method;
  RequestPath path;
  std::string_view query;
  std::optional<GitRequest> git;

  GuardedPaths::Target target() const { return {path, git && git->changes_refs ? git->repository : ""}; }
};

struct Answer {
  Match match = Match::no;
  Reason doubt = Reason::ambiguous_path;  // why, if the match is ambiguous
  Api api = Api::none;
};

// What an egress or deny entry asks beyond the host and the port.
class Conditions {
 public:
  explicit Conditions(const EgressRule& rule)
      : git_(rule.git), guarded_(rule), every_request_(rule.takes_every_request()), purpose_(Purpose::allow) {
    add(rule.http);
  }
  explicit Conditions(const DenyRule& rule)
      : git_(GitAccess{}), every_request_(rule.http.empty()), purpose_(Purpose::deny) {
    add(rule.http);
  }

  Answer match(const Question& question) const {
    if (every_request_) return {Match::yes};
    if (const auto [api, doubt] = guarded_.claim(question.method, question.target()); api != Api::none)
      return {doubt == Reason::none ? Match::yes : Match::ambiguous, doubt, api};
    Answer best{question.git ? git_.match(*question.git) : Match::no};
    for (const Request& request : requests_) {
      if (best.match == Match::yes) break;
      if (!has_method(*request.methods, question.method)) continue;
      if (const Answer answer = match_target(request, question); answer.match > best.match) best = answer;
    }
    return best;
  }

  const GuardedPaths& guarded() const { return guarded_; }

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

  void add(const std::vector<RequestCondition>& http) {
    for (const RequestCondition& condition : http) {
      Request& request = requests_.emplace_back(Request{&condition.methods, {}, &condition.query});
      for (const std::string& path : condition.paths) request.paths.emplace_back(path, purpose_);
    }
  }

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

  std::vector<Request> requests_;
  GitPatterns git_;
  GuardedPaths guarded_;
  bool every_request_;
  Purpose purpose_;
};

}  // namespace

struct Matcher::Requests {
  explicit Requests(const Policy& policy) {
    for (Place place = 0; const EgressRule& rule : policy.egress) {
      egress.emplace_back(rule);
      egress_paths.add(rule, place++);
    }
    for (const DenyRule& rule : policy.deny) deny.emplace_back(rule);
  }

  std::vector<Conditions> egress;
  std::vector<Conditions> deny;
  PathIndex egress_paths;
};

Matcher::Matcher(Policy policy, std::vector<Cidr> node_allowed, std::vector<Cidr> node_local)
    : ConnectionMatcher(std::move(policy), std::move(node_allowed), std::move(node_local)),
      requests_(std::make_unique<const Requests>(this->policy())) {}
Matcher::Matcher(Matcher&&) noexcept = default;
Matcher& Matcher::operator=(Matcher&&) noexcept = default;
Matcher::~Matcher() = default;

RequestDecision Matcher::judge_request(std::string_view host, std::uint16_t port, std::string_view method,
                                       std::string_view path, std::string_view query,
                                       const BodyFacts& body) const {
  const Index& index = this->index();
  const Decision connection = index.admit(host, port);
  if (!connection.allowed()) return {connection};

  // Each search ends at the first entry that might match. The last answer noted is that entry's, since an
  // index only ever asks about places before the best so far.
  const Question question{method, RequestPath(path), query, read_git_request(method, path, query, body.lfs)};
  Answer answer;
  const auto might_match = [&](const std::vector<Conditions>& conditions) {
    return [&, is_deny = &conditions == &requests_->deny](Place place) {
      if (!(is_deny ? index.deny_has_port(place, port) : index.egress_has_port(place, port))) return false;
      const Answer found = conditions[place].match(question);
      if (found.match != Match::no) answer = found;
      return found.match != Match::no;
    };
  };
  if (const Place place = index.deny_hosts.first(host, might_match(requests_->deny)); place != kNowhere) {
    if (answer.match == Match::yes) return {index.denied_by(place)};
    return {{answer.doubt, index.policy.deny[place].name}};
  }
  const auto might_allow = might_match(requests_->egress);
  const bool literal = question.path.has_one_reading() && path.find('%') == std::string_view::npos;
  if (const Place place = literal ? requests_->egress_paths.first(host, path, might_allow)
                                  : index.egress_hosts.first(host, might_allow);
      place != kNowhere) {
    const EgressRule& rule = index.policy.egress[place];
    if (answer.match != Match::yes) return {{answer.doubt, rule.name}};
    const auto first_unlisted = [&](Place at) {
      return requests_->egress[at].guarded().first_unlisted(question.target(), body.operations);
    };
    const Operation* refused = answer.api == Api::none ? nullptr : first_unlisted(place);
    if (refused == nullptr) return {index.allowed_by(place), answer.api};
    const Place other = index.egress_hosts.first(host, [&](Place later) {
      return index.egress_has_port(later, port) && first_unlisted(later) == nullptr;
    });
    if (other != kNowhere) return {index.allowed_by(other), answer.api};
    return {index.unless_learning({refusal_of(answer.api), rule.name}, rule.protocol), answer.api, refused};
  }
  if (!place_of(*connection.rule)) return {connection};
  const Protocol protocol = connection.rule->protocol;
  const auto is_git_rule = [&](Place place) {
    return index.egress_has_port(place, port) && !index.policy.egress[place].git.empty();
  };
  const Place git_rule = question.git ? index.egress_hosts.first(host, is_git_rule) : kNowhere;
  if (git_rule == kNowhere) return {index.unless_learning({Reason::request_not_allowed}, protocol)};
  return {index.unless_learning({Reason::git_not_allowed, index.policy.egress[git_rule].name}, protocol)};
}

bool Matcher::method_matters(std::string_view host, std::uint16_t port, std::string_view method,
                             std::string_view path, std::string_view query) const {
  const Index& index = this->index();
  const EgressRule* rule = judge_request(host, port, method, path, query).rule;
  const auto differs = [&](std::string_view other) {
    return judge_request(host, port, other, path, query).rule != rule;
  };
  const auto names_one = [&](const std::vector<Conditions>& conditions) {
    return [&](Place place) { return conditions[place].names_method(differs); };
  };
  // No method is empty, so that one stands for all that no entry names.
  return differs("") || index.deny_hosts.first(host, names_one(requests_->deny)) != kNowhere ||
         index.egress_hosts.first(host, names_one(requests_->egress)) != kNowhere;
}

}  // namespace postern
