// Queries, git paths and bodies: no input crashes their readers, and no cut changes what they find.
#include <cassert>

#include "common/policy/requests/git.hpp"
#include "common/policy/requests/query.hpp"
#include "userspace-proxy/guards/lfs_batch.hpp"
#include "userspace-proxy/guards/lfs_reply.hpp"
#include "userspace-proxy/guards/own_logins.hpp"
#include "userspace-proxy/http/method_override.hpp"
#include "userspace-proxy/mask/range_window.hpp"

namespace postern::proxy {
namespace {

void read_as_target(std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(path.size());
  const GitPatterns patterns({.fetch = {"acme/*"}});
  for (const char* method : {"GET", "POST", "PUT"}) {
    const auto request = read_git_request(method, path, query, LfsOperation::upload);
    if (!request || patterns.match(*request) != Match::yes) continue;
    assert(method != std::string_view("PUT") && path.find("/../") == std::string_view::npos);
    assert(!path.ends_with("/git-receive-pack") && !is_lfs_batch(method, path));
  }

  // What a rule would let through, the same condition in a denial would not.
  const QueryCondition condition{"org", {"a*e", "x y"}};
  if (match_query(condition, query, PathPattern::Purpose::allow) == Match::yes) {
    assert(match_query(condition, query, PathPattern::Purpose::deny) != Match::no);
  }
  const EgressRule rule{.inject = {{.name = "x-key"}}};
  const std::string kept = LoginScreen().pass_query({}, rule, query);
  assert(kept.size() <= query.size() && LoginScreen().pass_query({}, rule, kept) == kept);
  for (const char* login : {"&key=x", ";key=x", "&access_token=x"})
    assert(kept.find(login) == std::string::npos);
  overriding_methods({.query = query});
}

// Whatever else a request and its reply hold, a cookie that the origin echoes is not admitted.
void read_as_fields(std::string_view text) {
  const EgressRule rule{.inject = {{.name = "x-key"}}};
  const Destination origin{.host = "a.test"};
  GivenValues given;
  Head request{
      .method = "GET", .path = "/", .query = "?s=0123456789", .fields = {{"Cookie", text}, {text, "1"}}};
  OwnLogins logins(given, origin);
  logins.screen(request, {}, rule);
  const Head reply{.status = 302,
                   .fields = {{"Location", text}, {"Set-Cookie", text}, {"Set-Cookie", "s=0123456789"}}};
  logins.learn(request, reply, {}, rule);
  assert(!given.has_cookie(origin, "s=0123456789"));
  RangeWindow::check_unsigned({.query = text, .fields = {{"Range", "bytes=1-"}, {"Authorization", text}}});
}

void read_as_lfs_reply(std::string_view body) {
  LfsReply reply;
  if (reply.on_body(body) || reply.on_end({})) return;
  assert(reply.withheld_token() || reply.body() == body);
}

void read_as_body(std::string_view body) {
  for (const char* type :
       {"application/x-www-form-urlencoded", "multipart/form-data; boundary=b", "application/json"}) {
    const Head request{.method = "POST", .fields = {{"Content-Type", type}}, .has_body = true};
    MethodFieldWatch by_bytes(request);
    bool found = false;
    for (const char& c : body) found = by_bytes.finds({&c, 1});
    assert(MethodFieldWatch(request).finds(body) == found);
    read_lfs_operation(request, body);
  }
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  postern::proxy::read_as_target(input);
  postern::proxy::read_as_fields(input);
  postern::proxy::read_as_lfs_reply(input);
  postern::proxy::read_as_body(input);
  return 0;
}
