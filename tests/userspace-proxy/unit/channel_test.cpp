// The channel and its messages, also from a peer that means harm.
#include "common/messages/channel.hpp"

#include <gmock/gmock.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <filesystem>
#include <future>

#include "common/worker/messages.hpp"

namespace postern {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using namespace std::literals;

std::string frame(std::uint16_t version, std::uint16_t type, std::uint32_t length) {
  const struct {
    std::uint16_t version;
    std::uint16_t type;
    std::uint32_t length;
  } header{version, type, length};
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

struct Pair {
  explicit Pair(Channel::Bounds bounds = {.body_bytes = 100}) {
    std::array<int, 2> ends{};
    check(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a pair");
    sender.emplace(Descriptor(ends[0]), Channel::Bounds{});
    receiver.emplace(Descriptor(ends[1]), bounds);
  }
  void write(std::string_view bytes) const {
    check(::write(sender->fd(), bytes.data(), bytes.size()), "write");
  }

  std::optional<Channel> sender;
  std::optional<Channel> receiver;
};

TEST(Channel, ReadsAMessageAtEveryCutAndNeverPastIt) {
  const std::string bytes = frame(kMessageVersion, 5, 5) + "cause";
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    Pair pair;
    pair.write(bytes.substr(0, cut));
    EXPECT_FALSE(pair.receiver->try_receive());
    pair.write(bytes.substr(cut) + frame(kMessageVersion, 6, 0));
    EXPECT_EQ(pair.receiver->try_receive().value().body.reveal(), "cause");
    int unread = 0;
    ::ioctl(pair.receiver->fd(), FIONREAD, &unread);
    EXPECT_EQ(unread, 8);
    EXPECT_EQ(pair.receiver->try_receive().value().type, MessageType::wake);
  }
}

TEST(Channel, CarriesALargeBodyWithItsDescriptors) {
  const std::string body(4 << 20, 'x');
  Pair pair({.body_bytes = body.size(), .descriptors = 3});
  const std::vector<int> three(3, pair.sender->fd());
  auto sent =
      std::async(std::launch::async, [&] { pair.sender->send(MessageType::spawn, body, 60s, three); });
  const Message message = pair.receiver->receive(60s);
  sent.get();
  EXPECT_TRUE(message.body.reveal() == body);
  EXPECT_EQ(message.descriptors.size(), 3);
}

TEST(Channel, RefusesBrokenFrames) {
  for (const auto& [bytes, cause] : {std::pair{frame(kMessageVersion, 0, 0), "unknown type"},
                                     {frame(kMessageVersion, 0x104, 0), "unknown type"},
                                     {frame(kMessageVersion, 5, 101), "the limit is 100"},
                                     {frame(kMessageVersion, 5, UINT32_MAX), "the limit is 100"},
                                     {frame(kMessageVersion, 5, 9) + "cut", "closed"}}) {
    Pair pair;
    pair.write(bytes);
    pair.sender.reset();
    EXPECT_THAT([&] { pair.receiver->try_receive(); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
  Pair pair;
  pair.write(frame(kMessageVersion + 1, 0, UINT32_MAX));
  EXPECT_THROW(pair.receiver->try_receive(), VersionMismatch);
}

TEST(Channel, InstallsNoDescriptorPastItsBound) {
  const auto open_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  for (const std::size_t bound : {0U, 1U}) {
    Pair pair({.descriptors = bound});
    pair.sender->send(MessageType::wake, "", 60s, std::vector<int>(4, pair.sender->fd()));
    const auto before = open_descriptors();
    EXPECT_THROW(pair.receiver->try_receive(), Error);
    EXPECT_EQ(open_descriptors(), before + bound);
  }
}

TEST(Channel, GivesUpOnAPeerThatIsSilentOrDeaf) {
  Pair pair;
  EXPECT_THROW(pair.receiver->receive(1ms), Error);
  EXPECT_THROW(pair.sender->send(MessageType::configure, std::string(16 << 20, 'x'), 1ms), Error);
  pair.sender->enqueue(MessageType::wake, "");
  EXPECT_FALSE(pair.sender->flush());
}

Configuration full_configuration() {
  const Address address = Address::parse("2001:db8::1").value();
  return {.policy = {.name = "p", .egress = {{.name = "r", .hosts = {"a.test"}, .ports = {443}}}},
          .credentials = {{"binary", {Secret("\xff\0\n\"x"sv), std::chrono::system_clock::time_point(123ns)}},
                          {"plain", {Secret("sk")}}},
          .authority_certificate = "certificate\n",
          .authority_key = Secret("key"),
          .upstream_authorities = "# caf\xe9\n",
          .resolver = {.servers = {{address, 5353}}, .hosts = {{"h.test", {address}}}},
          .allow_addresses = {Cidr::parse("10.0.0.0/8").value()},
          .synthetic = {.v4 = Cidr::parse("100.64.0.0/16").value()},
          .answer_v6 = true,
          .relay_addresses = true,
          .limits = {1, 2, 3, 4, 5, 6, 7}};
}

TEST(Messages, SurviveTheRoundTrip) {
  const Configuration sent = full_configuration();
  const Configuration got = decode_configuration(encode(sent).reveal());
  EXPECT_EQ(got.policy.egress.at(0).hosts, sent.policy.egress[0].hosts);
  for (const auto& [name, credential] : sent.credentials) {
    EXPECT_TRUE(got.credentials.at(name).value == credential.value);
    EXPECT_EQ(got.credentials.at(name).expiry, credential.expiry);
  }
  EXPECT_EQ(got.authority_certificate, sent.authority_certificate);
  EXPECT_TRUE(got.authority_key == sent.authority_key);
  EXPECT_EQ(got.upstream_authorities, sent.upstream_authorities);
  EXPECT_EQ(got.resolver.servers, sent.resolver.servers);
  EXPECT_EQ(got.resolver.hosts, sent.resolver.hosts);
  EXPECT_EQ(got.allow_addresses, sent.allow_addresses);
  EXPECT_EQ(got.synthetic, sent.synthetic);
  EXPECT_TRUE(got.answer_v6 && got.relay_addresses);
  EXPECT_EQ(got.limits, sent.limits);

  const Spawn spawn = decode_spawn(encode(Spawn{UINT64_MAX, 1, 512}));
  EXPECT_EQ(std::tuple(spawn.sandbox, spawn.lane, spawn.memory_mib), std::tuple(UINT64_MAX, 1U, 512U));
}

TEST(Messages, RefuseWhatTheyCannotEnforce) {
  const std::string good(encode(full_configuration()).reveal());
  for (const auto& [old, replacement, cause] :
       {std::tuple{R"("limits":{)", R"("limits":{"upload":1,)", "upload"},
        {R"("answerV6":)", R"("tunnel":1,"answerV6":)", "tunnel"},
        {R"("streams":2,)", "", "streams"},
        {R"("streams":2)", R"("streams":-2)", "range"},
        {R"("names":5)", R"("names":40000)", "limits.names"},
        {"10.0.0.0/8", "10.0.0.1/8", "an address or range"}}) {
    std::string body = good;
    body.replace(body.find(old), std::string_view(old).size(), replacement);
    EXPECT_THAT([&] { decode_configuration(body); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
  for (std::size_t size = 0; size < good.size(); ++size)
    EXPECT_THROW(decode_configuration(good.substr(0, size)), Error);
  EXPECT_THROW(decode_configuration(good + "x"), Error);
  EXPECT_THROW(decode_spawn(R"({"sandbox":1,"lane":0,"memoryMiB":64,"cpu":1})"), Error);
}

}  // namespace
}  // namespace postern
