#include "common/policy/loader/keep_reader.hpp"

#include <set>

#include "common/policy/loader/values.hpp"
#include "common/policy/requests/logins.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxKeptNames = 64;

std::vector<std::string> read_kept_list(const std::vector<YamlNode>& nodes, const EgressRule& rule,
                                        std::string (*read_name)(const YamlNode&),
                                        Login (*login_of)(std::string_view),
                                        bool (*injects)(const EgressRule&, std::string_view)) {
  std::set<std::string> names;
  for (const YamlNode& node : nodes) {
    const std::string name = to_lower(read_name(node));
    if (injects(rule, name))
      node.fail("the rule injects {}, so the sandbox's value cannot be kept", quote(name));
    if (login_of(name) == Login::always)
      node.fail("{} is only ever a login, with which the sandbox could reach another account", quote(name));
    names.insert(name);
    if (names.size() > kMaxKeptNames) node.fail("more than the limit of {}", kMaxKeptNames);
  }
  return {names.begin(), names.end()};
}

}  // namespace

KeptNames read_kept_names(const YamlNode& node, const EgressRule& rule) {
  node.allow_fields({"query", "headers"});
  return {read_kept_list(node.items_of("query"), rule, read_query_name, parameter_login, injects_parameter),
          read_kept_list(node.items_of("headers"), rule, read_header_name, header_login, injects_header)};
}

}  // namespace postern
