// What an operator can say of the node's proxy, and how it reaches a worker.
#include <gmock/gmock.h>

#include <cstdlib>

#include "agent/control/agent_settings.hpp"
#include "agent/control/proxy_reader.hpp"
#include "common/error.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

ParentProxy proxy_of(const std::string& fields) {
  return parse_agent_settings("proxy: {" + fields + "}", "agent.yaml", "/nowhere").node.proxy.parent.value();
}

TEST(ProxySettings, ReadsTheUsualFormsOfAUrl) {
  for (const auto& [url, expected] : std::vector<std::pair<std::string, ParentProxy>>{
           {"http://Proxy.Corp.Example:3128/", {"proxy.corp.example", 3128}},
           {"10.0.0.1.nip.test:81", {"10.0.0.1.nip.test", 81}},
           {"proxy:8080", {"proxy", 8080}},
           {"HTTPS://proxy.test", {"proxy.test", 443, true}},
           {"http://10.0.0.1", {"10.0.0.1", 80}},
           {"http://[fd00::1]:3128", {"fd00::1", 3128}}}) {
    EXPECT_TRUE(proxy_of("url: '" + url + "'") == expected) << url;
  }
  for (const std::string url :
       {"", "socks5://p.test:1080", "http://p.test:0", "http://p.test:65536", "http://p.test:80000",
        "http://p.test?a", "http://p.test:", "http://p.test/path", "http://fd00::1:80", "http://a b:80"}) {
    EXPECT_THAT([&] { proxy_of("url: '" + url + "'"); }, ThrowsMessage<Error>(HasSubstr("http://HOST:PORT")))
        << url;
  }
}

TEST(ProxySettings, LeaveNamesToTheProxyOnlyIfAsked) {
  EXPECT_FALSE(proxy_of("url: p.test").resolves);
  const Configuration sent{.proxy = proxy_of("url: p.test, resolves: true")};
  EXPECT_TRUE(decode_configuration(encode(sent).reveal()).proxy.value().resolves);
}

TEST(ProxySettings, NeverQuotesAPassword) {
  ::setenv("PROXY_TEST_LOGIN", "hunter2", 1);
  for (const char* fields :
       {"url: 'http://me:hunter2@p.test:80'", "url: 'http://me:hunter2'", "url: p.test, login: 'me:hunter2'",
        "url: p.test, login: 'env:PROXY_TEST_LOGIN'"}) {
    EXPECT_THAT([&] { proxy_of(fields); }, ThrowsMessage<Error>(Not(HasSubstr("hunter2")))) << fields;
  }
}

TEST(ProxySettings, ReachAWorkerWithTheirLoginAndExceptions) {
  ::setenv("PROXY_TEST_LOGIN", "me:hunter2\r\n", 1);
  const Configuration sent{.proxy = proxy_of(R"(url: p.test, login: "env:PROXY_TEST_LOGIN",
                                                except: [".corp.test, one.test", "*.two.test", 10.0.0.0/8])")};
  const ParentProxy proxy = decode_configuration(encode(sent).reveal()).proxy.value();
  EXPECT_TRUE(proxy == sent.proxy);
  EXPECT_EQ(proxy.login.reveal(), "me:hunter2");
  for (const char* host : {"corp.test", "a.b.corp.test", "one.test", "a.two.test"})
    EXPECT_TRUE(proxy.excepts(host)) << host;
  for (const char* host : {"xcorp.test", "a.one.test", "two.test", "a.b.two.test", ""})
    EXPECT_FALSE(proxy.excepts(host)) << host;
  EXPECT_TRUE(proxy.excepts(Address::parse("10.1.2.3").value()));
  EXPECT_FALSE(proxy.excepts(Address::parse("192.0.2.1").value()));
  EXPECT_THAT([] { proxy_of("url: p.test, except: '*'"); }, ThrowsMessage<Error>(HasSubstr("exception")));
}

TEST(ProxySettings, NeverQuotesALoginThatStandsWhereItsPlaceBelongs) {
  for (const std::string source :
       {"env:alice:hunter2", "file:alice:hunter2", "file:alice:hunter2.txt", "env:hunter2hunter2hunter2"}) {
    const auto keeps_it =
        ThrowsMessage<Error>(testing::AllOf(HasSubstr("the value"), Not(HasSubstr("hunter2"))));
    EXPECT_THAT([&] { ProxyReader().read_login(source); }, keeps_it) << source;
    EXPECT_THAT([&] { proxy_of("url: p.test, login: '" + source + "'"); }, keeps_it) << source;
    EXPECT_THAT([&] { read_secrets({"key=" + source}); }, keeps_it) << source;
  }
  EXPECT_THAT([] { proxy_of("url: p.test, login: 'env:NO_SUCH_LOGIN'"); },
              ThrowsMessage<Error>(HasSubstr("NO_SUCH_LOGIN is not set")));
  EXPECT_THAT([] { proxy_of("url: p.test, login: 'file:login'"); },
              ThrowsMessage<Error>(HasSubstr("/nowhere/login: No such file")));

  const fs::path file = fs::temp_directory_path() / fmt::format("postern-login:{}", ::getpid());
  replace_file(file, "me:hunter2\n", 0600);
  EXPECT_EQ(proxy_of("url: p.test, login: 'file:" + file.native() + "'").login.reveal(), "me:hunter2");
  fs::remove(file);
}

}  // namespace
}  // namespace postern::test
