#include "userspace-proxy/codec/client_hello.hpp"

#include <gtest/gtest.h>

#include "tests/userspace-proxy/rig/dns.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::proxy {
namespace {

using rig::two_bytes;
using Status = ClientHelloReader::Status;

std::string sized(const std::string& bytes) {
  return two_bytes(bytes.size()) + bytes;
}

std::string entry(const std::string& name) {
  return '\0' + sized(name);
}

std::string naming(const std::string& entries) {
  return two_bytes(0) + sized(sized(entries));
}

std::string message_with(const std::string& extensions) {
  const std::string body =
      "\3\3" + std::string(32, 'r') + '\0' + sized("\x13\x01") + '\1' + '\0' + sized(extensions);
  return std::string{1, 0} + sized(body);
}

std::string records_of(const std::string& message, std::size_t most = 16384) {
  std::string records;
  for (std::size_t at = 0; at < message.size(); at += most)
    records += "\x16\3\1" + sized(message.substr(at, most));
  return records;
}

TEST(ClientHello, ReadsARealClients) {
  for (const char* name : {"a.test", ""}) {
    ClientHelloReader reader;
    EXPECT_EQ(reader.feed(rig::client_hello(name)), Status::complete);
    EXPECT_EQ(reader.server_name(), name);
  }
}

TEST(ClientHello, FindsANameBehindTwoKilobytesAndEchGreaseAtEveryCut) {
  const std::string message = message_with(two_bytes(51) + sized(std::string(1800, 'k')) + two_bytes(0xfe0d) +
                                           sized(std::string(200, 'e')) + naming(entry("last.test")));
  for (const std::size_t record_size : {16384U, 1000U, 3U}) {
    const std::string bytes = records_of(message, record_size);
    for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
      ClientHelloReader reader;
      ASSERT_EQ(reader.feed(bytes.substr(0, cut)), Status::incomplete) << cut;
      ASSERT_EQ(reader.feed(bytes.substr(cut) + "early data"), Status::complete) << cut;
      ASSERT_EQ(reader.server_name(), "last.test");
      ASSERT_TRUE(reader.bytes() == bytes + "early data");
    }
  }
}

TEST(ClientHello, RefusesWhatAnOriginMightReadDifferently) {
  const std::string name = naming(entry("a.test"));
  const std::string good = message_with(name);
  ASSERT_EQ(ClientHelloReader().feed(records_of(good)), Status::complete);
  for (const std::string& bytes : {
           records_of(message_with(name + naming(entry("b.test")))),
           records_of(message_with(naming(entry("a.test") + entry("b.test")))),
           records_of(message_with(naming('\1' + sized("a.test")))),
           records_of(message_with(naming(entry("")))),
           records_of(message_with(name + '\0')),
           records_of(message_with(name + two_bytes(21) + two_bytes(9))),
           records_of(good + good),
           records_of('\2' + good.substr(1)),
           records_of(good.substr(0, 9)) + "\x17",
           "\x16\3\1" + sized("") + records_of(good),
           "\x16\3\1" + two_bytes(16385),
           records_of("\1\xff\xff\xff"),
           records_of(message_with(two_bytes(21) + sized(std::string(20000, 'p')) + name), 1),
           std::string("G"),
       }) {
    EXPECT_EQ(ClientHelloReader().feed(bytes), Status::malformed)
        << testing::PrintToString(bytes.substr(0, 99));
  }
}

}  // namespace
}  // namespace postern::proxy
