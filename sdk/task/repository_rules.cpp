#include "sdk/task/repository_rules.hpp"

#include <re2/re2.h>

#include <boost/json/serialize.hpp>

#include "common/policy/host.hpp"
#include "common/words.hpp"
#include "sdk/driver/policies.hpp"

namespace postern::harness {

RepositoryUrl RepositoryUrl::parse(std::string_view text) {
  static const RE2 kForm(R"((?i)(https?)://([^/:]+)(?::([1-9]\d{0,4}))?/([\w.~%+/-]+?)(?-i:\.git)?/?)");
  if (text.find('@') != std::string_view::npos || text.find('?') != std::string_view::npos) {
    throw Error(
        "the repository's URL has a login or a query, which the sandbox would see: give https://HOST/PATH, "
        "and let a setup policy inject the credential");
  }
  std::string scheme;
  std::string host;
  std::string port;
  RepositoryUrl url;
  const bool fits = RE2::FullMatch(std::string(text), kForm, &scheme, &host, &port, &url.path);
  url.secure = to_lower(scheme) == "https";
  const std::int64_t number = parse_decimal(port).value_or(url.secure ? 443 : 80);
  url.host = normalize_host(host).value_or("");
  if (!fits || url.host.empty() || number > 65535)
    throw Error("the repository's URL, {}, must be like https://HOST/PATH, with a name as its host",
                quote(text));
  url.port = static_cast<std::uint16_t>(number);
  return url;
}

PolicyText anonymous_setup(const RepositoryUrl& url) {
  using boost::json::array;
  using boost::json::object;
  const object rule{{"name", "clone"},
                    {"hosts", array{url.host}},
                    {"ports", array{url.port}},
                    {"protocol", url.secure ? "tls" : "http"},
                    {"git", object{{"fetch", array{url.path}}}}};
  const object policy{{"apiVersion", "postern.dev/v1alpha1"},
                      {"kind", "EgressPolicy"},
                      {"metadata", object{{"name", "clone"}}},
                      {"spec", object{{"egress", array(1, rule)}}}};
  return {boost::json::serialize(policy), "the setup policy made from the repository's URL"};
}

void require_fetch(const Policy& setup, const std::string& source, const RepositoryUrl& url) {
  const Matcher matcher(setup, {});
  for (const char* suffix : {"", ".git"}) {
    const std::string path = fmt::format("/{}{}/git-upload-pack", url.path, suffix);
    if (matcher.judge_request(url.host, url.port, "POST", path).allowed()) return;
  }
  throw Error("{}: it does not allow the clone: give it a rule with `hosts: [{}]` and `git: {{fetch: [{}]}}`",
              source, url.host, url.path);
}

}  // namespace postern::harness
