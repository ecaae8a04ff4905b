// The daemon's settings, its HTTP server, and the turns that its changes take.
#include <gmock/gmock.h>

#include "agent/control/agent_settings.hpp"
#include "agent/front/http_server.hpp"
#include "common/async/turns.hpp"
#include "common/host/unix_socket.hpp"
#include "common/policy/loader/compile.hpp"
#include "tests/support/scratch.hpp"

namespace postern {
namespace {

using testing::HasSubstr;

TEST(AgentSettings, NameTheLineAndTheFix) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"audit: a\nresolvers: []", "agent.yaml:2:1"},
           {"limits: {conections: 1}", "did you mean \"connections\""},
           {"limits: {names: 0}", "from 1 to"},
           {"allowAddresses: [10.0.0.1/8]", "no bit set past"},
           {"acceptRisks: everything", "there are: privileged"},
           {"logLevel: loud", "use debug, info"},
           {"upstreamCa: absent.pem", "/etc/absent.pem"},
           {"syntheticRange: 8.8.0.0/16", "private or reserved"}}) {
    EXPECT_THAT([&] { parse_agent_settings(text, "agent.yaml", "/etc"); },
                testing::ThrowsMessage<Error>(HasSubstr(message)));
  }
  EXPECT_EQ(parse_agent_settings("# nothing\n", "agent.yaml", "/etc").node.state_directory,
            kDefaultStateDirectory);
}

TEST(AgentSettings, ReachTheCoreWhole) {
  const AgentSettings given = parse_agent_settings(
      "{checkSeconds: 7, runRecordsDays: 3, auditKeep: 2, limits: {names: 9}, logLevel: debug, metrics: "
      "127.0.0.1, "
      "proxy: {url: 'http://proxy.test:3128', except: [a.test]}, kubernetes: {republishSeconds: 11, "
      "deviceClasses: []}}",
      "agent.yaml", "/etc");
  const AgentSettings taken = decode_agent_settings(encode(given).reveal());
  EXPECT_EQ(encode(taken), encode(given));
  EXPECT_EQ(taken.node.check_interval, std::chrono::seconds(7));
  EXPECT_EQ(taken.run_records.max_age, std::chrono::days(3));
  EXPECT_EQ(taken.node.limits.names, 9);
  EXPECT_EQ(taken.node.proxy.parent->port, 3128);
  EXPECT_EQ(taken.log_level, LogLevel::debug);
  EXPECT_EQ(taken.kubernetes->republish_limit, std::chrono::seconds(11));
  EXPECT_THAT(taken.kubernetes->device_classes, testing::IsEmpty());
}

TEST(DenyAll, IsWhatTheCompilerMakesOfIt) {
  EXPECT_EQ(compile({std::string(kDenyAllPolicy), "p"}).policy, Policy{.name = "deny-all"});
}

class HttpServer : public testing::Test {
 protected:
  HttpServer() {
    const auto echo = [](HttpRequest request) -> Async<HttpReply> {
      co_return HttpReply{200, fmt::format("<{} {} {}>", request.method, request.target, request.body)};
    };
    const auto refuse = [](unsigned status, std::string_view message) {
      return HttpReply{status, std::string(message)};
    };
    spawn(loop, serve_http(loop, listen_at(scratch.path / "socket"), {echo, refuse, "text/plain", 8, 2}));
  }

  Descriptor dial() const { return connect_to(scratch.path / "socket", 0); }
  std::string reply_on(const Descriptor& socket) {
    std::string reply;
    for (std::array<char, 4096> buffer{};;) {
      run_to_end(loop, readable(loop, socket.get()));
      const ssize_t count = ::read(socket.get(), buffer.data(), buffer.size());
      if (count <= 0) return reply;
      reply.append(buffer.data(), count);
    }
  }

  kubernetes::Scratch scratch;
  EventLoop loop;
};

TEST_F(HttpServer, ReadsARequestAtEverySplit) {
  const std::string bytes = "PATCH /a%20b HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}";
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    const Descriptor socket = dial();
    write_all(socket.get(), bytes.substr(0, cut));
    run_to_end(loop, sleep_for(std::chrono::milliseconds(1)));
    write_all(socket.get(), bytes.substr(cut));
    EXPECT_THAT(reply_on(socket), testing::EndsWith("<PATCH /a%20b {}>")) << cut;
  }
}

TEST_F(HttpServer, RefusesWhatIsMalformedOrTooLarge) {
  for (const char* bytes : {"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n", "\x01 nonsense\r\n\r\n"}) {
    const Descriptor socket = dial();
    write_all(socket.get(), bytes);
    EXPECT_THAT(reply_on(socket),
                testing::AllOf(HasSubstr(" 400 "), HasSubstr("not valid HTTP, or too large")));
  }
}

TEST_F(HttpServer, DropsTheOldestConnectionPastItsLimit) {
  const std::array sockets{dial(), dial(), dial()};
  EXPECT_EQ(reply_on(sockets[0]), "");
  write_all(sockets[1].get(), "GET / HTTP/1.1\r\n\r\n");
  EXPECT_THAT(reply_on(sockets[1]), testing::EndsWith("<GET / >"));
}

TEST(Turns, ComeInOrderForEachKeyAndCanBeCancelled) {
  EventLoop loop;
  Turns turns;
  std::string log;
  bool may_end = false;
  const auto change = [&](std::string key, std::string name) -> Async<> {
    try {
      const Turn turn = co_await turns.take(key);
      log += name + " ";
      co_await turn.wait([&] { return may_end; });
    } catch (const Cancelled&) {
      log += "no-" + name + " ";
    }
  };
  for (const char* name : {"a1", "a2", "a3", "b1", "b2"}) spawn(loop, change({name[0]}, name));
  const auto run_until = [&](const std::string& end) {
    while (!log.ends_with(end)) run_to_end(loop, sleep_for({}));
  };
  run_until("b1 ");
  turns.cancel("b", "closed");
  run_until("no-b2 ");
  may_end = true;
  turns.changed().notify();
  run_until("a3 ");
  EXPECT_EQ(log, "a1 b1 no-b1 no-b2 a2 a3 ");
}

}  // namespace
}  // namespace postern
