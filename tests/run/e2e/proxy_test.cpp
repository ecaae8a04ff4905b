// `postern run` behind a CONNECT proxy, whose address no policy allows, and with an upstream.
#include <poll.h>

#include <future>

#include "tests/run/e2e/run.hpp"

namespace postern::test {
namespace {

// Serves one tunnel, to the origins whatever it is asked, and returns the request.
std::string serve_tunnel(int listener) {
  rig::await_readable(listener);
  rig::Wire tunnel(Descriptor(check(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), "accept")));
  std::string request = tunnel.read_head();
  rig::Wire onward(Descriptor(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  onward.connect(at(kOrigin, 443));
  tunnel.send("HTTP/1.1 200 OK\r\n\r\n");
  const auto move = [](rig::Wire& from, rig::Wire& to) {
    to.send(from.read(1));
    to.send(from.read(from.rest().size()));
  };
  try {
    for (std::array<pollfd, 2> ends{{{tunnel.fd(), POLLIN}, {onward.fd(), POLLIN}}};
         ::poll(ends.data(), ends.size(), 60000) > 0;) {
      ends[0].revents != 0 ? move(tunnel, onward) : move(onward, tunnel);
    }
  } catch (const Error&) {
    // One side has closed.
  }
  return request;
}

TEST(Proxy, CarriesPassedAndInspectedHostsAndThenNothingGoesDirect) {
  Descriptor listener = [] {
    const InNamespace there(bed().outside);
    return listen_on(at(kForbidden, 3128));
  }();
  origins().resolver.set("proxy.test", {kForbidden}, 60);
  const fs::path login = bed().write("user:pass-word\n");
  const auto through = [&](const std::string& host) {
    return Call{.flags = {"--proxy", "http://" + host + ":3128", "--proxy-login", "file:" + login.native(),
                          "--proxy-ca", origins().authority_file}};
  };
  for (const auto& [proxy, host] : {std::pair{kForbidden, "api.test"}, {"proxy.test", "pass.test"}}) {
    auto request = std::async(std::launch::async, serve_tunnel, listener.get());
    const Call call = through(proxy);
    const Result result =
        call.script(fmt::format("curl -sS https://{}/proxied; env; cat {}", host, login.native()));
    EXPECT_THAT(result.out, testing::StartsWith("got 0\n")) << result;
    EXPECT_THAT(request.get(), AllOf(testing::StartsWith(fmt::format("CONNECT {}:443 ", host)),
                                     HasSubstr("Basic dXNlcjpwYXNzLXdvcmQ=")));
    EXPECT_THAT(result.out + result.err + read_file(call.audit), Not(HasSubstr("pass-word")));
  }
  EXPECT_THAT(origins().requests("/proxied"), testing::ElementsAre(HasSubstr(kKey), Not(HasSubstr(kKey))));

  listener.reset();
  Call call = through(kForbidden);
  const std::string both = "curl -s https://api.test/direct; curl -s https://pass.test/direct";
  EXPECT_THAT(call.script(both).out, HasSubstr("proxy-failed"));
  EXPECT_THAT(origins().requests("/direct"), IsEmpty());
  call.flags = call.flags + Words{"--proxy-except", ".test"};
  EXPECT_EQ(call.script(both).out, "got 0\ngot 0\n");
}

TEST(Proxy, GetsANameThatDoesNotResolveOnlyIfAskedAndTheRecordSaysSo) {
  const Descriptor listener = [] {
    const InNamespace there(bed().outside);
    return listen_on(at(kForbidden, 3129));
  }();
  Call call{.policy = policy_with("egress: [{hosts: [far.test], ports: [443], protocol: tcp}]"),
            .flags = {"--proxy", fmt::format("http://{}:3129", kForbidden)},
            .secrets = {}};
  const std::string script = "curl -sk --connect-to pass.test:443:far.test:443 https://pass.test/";
  EXPECT_EQ(call.script(script).out, "");
  await_record(call.audit, {{"verdict", "deny"}, {"reason", "unchecked-address"}});

  call.flags.emplace_back("--proxy-resolves");
  auto request = std::async(std::launch::async, serve_tunnel, listener.get());
  EXPECT_EQ(call.script(script).out, "got 0\n");
  EXPECT_THAT(request.get(), testing::StartsWith("CONNECT far.test:443 "));
  await_record(call.audit, {{"verdict", "allow"}, {"reason", "unchecked-address"}, {"unchecked", "true"}});
  EXPECT_THAT(execute({{bed().postern, "flows", "--from", call.audit}}).out,
              testing::ContainsRegex("allow[^\n]*unchecked-address"));
}

TEST(Upstream, IsReachedOnAPortThatNoRuleNames) {
  const Call call{.policy = policy_with(R"(credentials: [{name: model, secret: key}],
      egress: [{hosts: [provider.test], ports: [8443], upstream: "https://api.test/team",
                inject: [{credential: model, header: x-api-key}]}])")};
  EXPECT_EQ(call.script("curl -sS --http2 -w '%{http_version}' https://provider.test:8443/v1").out,
            "got 0\n2");
  EXPECT_THAT(origins().requests("/team/v1"),
              testing::ElementsAre(AllOf(HasSubstr("Host: api.test\r\n"), HasSubstr(kKey))));
}

}  // namespace
}  // namespace postern::test
