// The hosts that get a credential, or got one under an earlier policy. Any of them may have stored it.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "common/policy/policy.hpp"
#include "common/policy/rule_index.hpp"

namespace postern::proxy {

// Ports and paths do not count: one host's services often share their storage.
class Recipients {
 public:
  Recipients() = default;
  Recipients(const Recipients&) = delete;
  Recipients& operator=(const Recipients&) = delete;

  void learn(const Policy& policy) {
    for (const EgressRule& rule : policy.egress) {
      if (rule.inject.empty()) continue;
      for (const std::string& host : rule.hosts) add(host);
      if (rule.upstream) add(rule.upstream->host);
    }
  }
  bool includes(std::string_view host) const {
    return index_.first(host, [](Place) { return true; }) != kNowhere;
  }

 private:
  void add(const std::string& pattern) {
    if (const auto [added, is_new] = patterns_.insert(pattern); is_new) index_.add(*added, 0);
  }

  std::set<std::string> patterns_;  // the index has views of them
  HostIndex index_;
};

}  // namespace postern::proxy
