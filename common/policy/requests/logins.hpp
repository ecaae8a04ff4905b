// Knows the headers and parameters that carry logins, and what a rule with `inject` does with each.
//
// With a login of its own, a sandbox could reach an attacker's account at an allowed provider. So a login is
// dropped. Dropping data would change what a request means, so a name that could be either is refused.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "common/policy/policy.hpp"
#include "common/policy/requests/query.hpp"
#include "common/reason.hpp"

namespace postern {

// CGI and its heirs read '_' and '-' alike, and PHP '.' too.
inline bool field_name_reads_as(std::string_view name, std::string_view other) {
  const auto fold = [](char c) {
    if (c == '_' || c == '.') return '-';
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  };
  return std::ranges::equal(name, other, {}, fold, fold);
}

enum class Login : std::uint8_t { never, possibly, always };

Login header_login(std::string_view name);
// `name` is as it was sent, in any spelling.
Login parameter_login(std::string_view name);
bool injects_header(const EgressRule& rule, std::string_view name);
bool injects_parameter(const EgressRule& rule, std::string_view name);

// Sorts the headers and the query of one request, and keeps a list of what does not go on.
class LoginScreen {
 public:
  // Did the origin itself give the sandbox this parameter?
  using WasGiven = std::function<bool(const QueryParameter&)>;

  bool passes_header(const Policy& policy, const EgressRule& rule, std::string_view name,
                     std::string_view value);
  // The query, with its question mark, byte for byte but for what is dropped.
  std::string pass_query(const Policy& policy, const EgressRule& rule, std::string_view query,
                         const WasGiven& was_given = {});
  void note_dropped(std::string_view kind, std::string_view name);

  // Reason::none unless the request must be refused.
  Reason refusal() const;
  // Names what is refused, and shows the `keep` that admits it under `rule`.
  std::string describe_refusal(const EgressRule& rule) const;
  // Empty if nothing was dropped, apart from a placeholder where its credential goes.
  std::string describe_dropped() const;

 private:
  bool passes_parameter(const Policy& policy, const EgressRule& rule, const QueryParameter& parameter,
                        std::string_view query, const WasGiven& was_given);

  std::set<std::string> dropped_;
  std::set<std::string> refused_headers_;
  std::set<std::string> refused_parameters_;
  bool entangled_ = false;
};

}  // namespace postern
