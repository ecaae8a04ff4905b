// common/host: the machine's files, terminal and sockets.
#include <gmock/gmock.h>
#include <netinet/in.h>

#include "agent/manager/lifecycle/resolver.hpp"
#include "common/descriptor.hpp"
#include "common/host/call_timeout.hpp"
#include "common/host/mounts.hpp"
#include "common/terminal_text.hpp"

namespace postern {
namespace {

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

TEST(TerminalText, KeepsLettersAndNothingThatActs) {
  EXPECT_EQ(for_terminal("/home/jos\xc3\xa9"), "/home/jos\xc3\xa9");
  EXPECT_EQ(for_terminal("\x1b[2J\n\xc2\x9b\xff"), "\\x1b[2J\\x0a\\xc2\\x9b\\xff");
}

TEST(CallTimeout, EndsTheCloseOfASocketThatWouldLingerForADay) {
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
  const CallTimeout call_timeout;
  EXPECT_EQ(::close(client), 0);
}

}  // namespace
}  // namespace postern
