#include "sdk/task/repository_rules.hpp"

#include <re2/re2.h>

#include <boost/json/serialize.hpp>

#include "common/policy/host.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"
#include "sdk/driver/policies.hpp"

namespace postern::harness {

RepositoryUrl RepositoryUrl::parse(std::string_view text) {
  static const RE2 kPath(R"(/([\w.~%+/-]+?)(?:\.git)?/?)");
  if (text.find('@') != std::string_view::npos || text.find('?') != std::string_view::npos) {
    throw Error(
        "the repository's URL has a login or a query, which the sandbox would see: give https://HOST/PATH, "
        "and let a setup policy inject the credential");
  }
  const Url parts = Url::parse(text).value_or(Url{});
  RepositoryUrl url{parts.scheme == "https", normalize_host(parts.host).value_or(""), parts.port};
  if ((!url.secure && parts.scheme != "http") || url.host.empty() || url.port == 0 ||
      !RE2::FullMatch(parts.path + parts.fragment, kPath, &url.path))
    throw Error("the repository's URL, {}, must be like https://HOST/PATH, with a name as its host",
                quote(text));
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
