// The readers of the machine's files and of the agent's settings, and what the agent prints.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <netinet/in.h>

#include "agent/audit/audit_log.hpp"
#include "agent/control/agent_settings.hpp"
#include "agent/control/http.hpp"
#include "agent/host/impatience.hpp"
#include "agent/host/mounts.hpp"
#include "agent/host/resolver.hpp"
#include "agent/host/terminal_text.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

using testing::HasSubstr;

TEST(Mounts, AreReadWithTheirEscapesAndTheTopOneWins) {
  const auto mounts = parse_mounts(
      "20 1 8:1 / / rw shared:1 master:2 - ext4 /dev/sda1 rw\n"
      "21 20 0:5 /a\\040b /mnt/my\\040disk rw - tmpfs - rw\n"
      "torn line\n"
      "22 21 0:6 / /mnt/my\\040disk rw - cgroup cgroup rw,cpu\n");
  ASSERT_EQ(mounts.size(), 3);
  EXPECT_EQ(mounts[1].root, "/a b");
  EXPECT_EQ(mount_holding(mounts, "/mnt/my disk/file")->options, "rw,cpu");
  EXPECT_EQ(mount_holding(mounts, "/mnt/my disk2")->type, "ext4");
}

TEST(Resolver, FilesAreReadAsLibcReadsThem) {
  const ResolverSettings settings = parse_resolver_files(
      "# nameserver 1.1.1.1\nsearch a\nnameserver\t10.0.0.2 ; ours\r\nnameserver fd00::2\n",
      "10.0.0.5 DB.corp. db # old\nfd00::5 db\n\njunk name\n");
  EXPECT_THAT(settings.servers,
              testing::ElementsAre(Endpoint::parse("10.0.0.2", 53), Endpoint::parse("fd00::2", 53)));
  EXPECT_THAT(settings.hosts,
              testing::ElementsAre(testing::Pair("db", testing::SizeIs(2)), testing::Key("db.corp")));
  EXPECT_EQ(parse_resolver_files("", "").servers.at(0).text(), "127.0.0.1:53");
}

TEST(AgentSettings, NameTheLineAndTheMend) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"audit: a\nresolvers: []", "agent.yaml:2:1"},
           {"limits: {conections: 1}", "did you mean \"connections\""},
           {"limits: {names: 0}", "from 1 to"},
           {"allowAddresses: [10.0.0.1/8]", "no bit set past"},
           {"acceptRisks: everything", "there are: privileged"},
           {"upstreamCa: absent.pem", "/etc/absent.pem"},
           {"syntheticRange: 8.8.0.0/16", "private or reserved"}}) {
    EXPECT_THAT([&] { parse_agent_settings(text, "agent.yaml", "/etc"); },
                testing::ThrowsMessage<Error>(HasSubstr(message)));
  }
  EXPECT_EQ(parse_agent_settings("# nothing\n", "agent.yaml", "/etc").node.state_directory,
            kDefaultStateDirectory);
}

TEST(ControlHttp, ARequestIsReadAtEverySplit) {
  const std::string bytes = format_request({"PATCH", "/v1/sandboxes/" + percent_encode("a b/c"), "{}"});
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    RequestReader reader;
    EXPECT_FALSE(reader.feed(bytes.substr(0, cut)));
    const ControlRequest request = reader.feed(bytes.substr(cut)).value();
    EXPECT_EQ(percent_decode(request.target), "/v1/sandboxes/a b/c");
    EXPECT_EQ(request.body, "{}");
  }
}

TEST(TerminalText, KeepsLettersAndNothingThatActs) {
  EXPECT_EQ(for_terminal("/home/jos\xc3\xa9"), "/home/jos\xc3\xa9");
  EXPECT_EQ(for_terminal("\x1b[2J\n\xc2\x9b\xff"), "\\x1b[2J\\x0a\\xc2\\x9b\\xff");
}

TEST(AuditLog, HoldsRecordsForAStalledReaderThenCountsWhatItLost) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  std::vector<Descriptor> files;
  files.emplace_back(ends[1]);
  AuditLog log(std::move(files), "node");
  const auto note = [&](std::size_t bytes) {
    log.write({}, Note{.action = "test", .detail = std::string(bytes, 'x')});
    log.flush();
  };
  const auto read_all = [&] {
    std::string all;
    std::array<char, 65536> buffer{};
    for (ssize_t count = 0; (count = ::read(reader.get(), buffer.data(), buffer.size())) > 0; log.flush())
      all.append(buffer.data(), count);
    return all;
  };
  note(2 * AuditSink::kMostBacklog);
  EXPECT_EQ(log.failure(), "");
  note(1);
  note(1);
  EXPECT_THAT(log.failure(), HasSubstr("cannot write the audit log"));

  const std::string held = read_all();
  EXPECT_GT(held.size(), 2 * AuditSink::kMostBacklog);
  EXPECT_EQ(held.find('\n'), held.size() - 1);
  note(1);
  EXPECT_THAT(read_all(), testing::ContainsRegex("\"action\":\"test\".*records-lost.*\"count\":2"));
  EXPECT_EQ(log.failure(), "");
}

TEST(Impatience, EndsTheCloseOfASocketThatWouldLingerForADay) {
  const Descriptor listener(::socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(::bind(listener.get(), any, size) | ::listen(listener.get(), 1), 0);
  ::getsockname(listener.get(), any, &size);
  const int client = ::socket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(::connect(client, any, size), 0);
  const std::string bulk(1 << 20, 'x');
  while (::send(client, bulk.data(), bulk.size(), MSG_DONTWAIT) > 0) continue;
  const linger day{1, 86400};
  ASSERT_EQ(::setsockopt(client, SOL_SOCKET, SO_LINGER, &day, sizeof day), 0);
  const Impatience impatience;
  EXPECT_EQ(::close(client), 0);
}

}  // namespace
}  // namespace postern
