// An exec stream, against an API server that the test plays.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <openssl/sha.h>
#include <sys/eventfd.h>

#include <future>

#include "common/base64.hpp"
#include "sdk/backends/kubernetes/api.hpp"
#include "tests/support/scratch.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::harness {
namespace {

using testing::HasSubstr;

constexpr const char* kSuccess = R"({"status":"Success"})";

class ExecStreamEnds : public testing::Test {
 protected:
  // Asks for a command whose output ends with "^end", and takes the connection.
  rig::Wire dial() {
    ExecStreams streams{.deadline = deadline, .interrupter = interrupter.get(), .end_mark = "^end"};
    streams.files.push_back(std::move(input));
    streams.files.push_back(std::move(output));
    streams.files.push_back(open_file(scratch.path / "err", O_WRONLY | O_CREAT, 0600));
    status = std::async(std::launch::async, [this, streams = std::move(streams)]() mutable {
      return run_to_end(loop, api.exec("/exec", std::move(streams)));
    });
    return server.accept();
  }

  rig::Wire start(const std::string& protocol = "v5.channel.k8s.io") {
    rig::Wire wire = dial();
    wire.read_through("Sec-WebSocket-Key: ");
    const std::string key = wire.read(24) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    wire.read_head();
    std::string digest(SHA_DIGEST_LENGTH, '\0');
    SHA1(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
    wire.send(
        fmt::format("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
                    "Sec-WebSocket-Accept: {}\r\nSec-WebSocket-Protocol: {}\r\n\r\n",
                    to_base64(digest), protocol));
    return wire;
  }

  // One binary frame, of under 126 bytes.
  static std::string on_channel(char channel, const std::string& bytes) {
    return std::string{'\x82', static_cast<char>(bytes.size() + 1), channel} + bytes;
  }

  // The payload of the client's next frame, of under 64 KiB.
  static std::string next_payload(rig::Wire& wire) {
    std::size_t size = wire.read(2)[1] & 0x7f;
    if (size == 126) {
      const std::string wide = wire.read(2);
      size = static_cast<unsigned char>(wide[0]) * 256 + static_cast<unsigned char>(wide[1]);
    }
    const std::string mask = wire.read(4);
    std::string payload = wire.read(size);
    for (std::size_t at = 0; at < size; ++at) payload[at] ^= mask[at % 4];
    return payload;
  }

  std::string failure() {
    return kubernetes::error_of([&] { status.get(); });
  }

  const kubernetes::Scratch scratch;
  const rig::Identity authority = rig::make_authority("cluster");
  rig::Origin server{rig::make_server(authority, "api.test")};
  std::chrono::milliseconds deadline = std::chrono::minutes(2);
  Descriptor interrupter{::eventfd(0, EFD_CLOEXEC)};
  Descriptor input;
  Descriptor output = open_file(scratch.path / "out", O_WRONLY | O_CREAT, 0600);
  EventLoop loop;
  Api api{{.server = {.url = fmt::format("https://127.0.0.1:{}", server.port()),
                      .tls_name = "api.test",
                      .headers = {{"Impersonate-Group", "a"}, {"Impersonate-Group", "b"}}},
           .fixed = {.authorities = authority.certificate, .token = Secret("token")}}};
  std::future<std::optional<int>> status;
};

TEST_F(ExecStreamEnds, AtBothMarksWithTheirStatusAndAllOutput) {
  rig::Wire wire = start();
  wire.send(on_channel(1, "result^e") + on_channel(1, "nd007") + on_channel(2, "warning^end007"));
  EXPECT_EQ(status.get(), 7);
  EXPECT_EQ(read_file(scratch.path / "out"), "result");
  EXPECT_EQ(read_file(scratch.path / "err"), "warning");
}

TEST_F(ExecStreamEnds, InAnErrorIfSuccessComesBeforeAMark) {
  rig::Wire wire = start();
  wire.send(on_channel(1, "result^end000") + on_channel(2, "warn") + on_channel(3, kSuccess));
  EXPECT_THAT(failure(), HasSubstr("cut short"));
}

TEST_F(ExecStreamEnds, WithTheServersStatusIfTheShellWasKilled) {
  rig::Wire wire = start();
  wire.send(on_channel(3, R"({"details":{"causes":[{"reason":"ExitCode","message":"137"}]}})"));
  EXPECT_EQ(status.get(), 137);
}

TEST_F(ExecStreamEnds, InTheServersOwnErrorAsPrintableText) {
  rig::Wire wire = start();
  wire.send(on_channel(3, R"({"status":"Failure","message":"no such container\u001b[2J"})"));
  EXPECT_THAT(failure(), testing::AllOf(HasSubstr("no such container"), testing::Not(HasSubstr("\x1b"))));
}

TEST_F(ExecStreamEnds, InAnErrorIfTheConnectionCloses) {
  start().send(on_channel(1, "res"));
  EXPECT_THAT(failure(), HasSubstr("broke while a command ran"));
}

TEST_F(ExecStreamEnds, AtOnceIfTheServerCannotCloseAChannel) {
  const rig::Wire wire = start("v4.channel.k8s.io");
  EXPECT_THAT(failure(), HasSubstr("from 1.30"));
}

TEST_F(ExecStreamEnds, InTheServersRefusalOfItsUser) {
  rig::Wire wire = dial();
  EXPECT_THAT(wire.read_head(),
              testing::AllOf(HasSubstr("Authorization: Bearer token\r\n"), HasSubstr("User-Agent: postern/"),
                             HasSubstr("Impersonate-Group: a\r\nImpersonate-Group: b\r\n")));
  wire.send("HTTP/1.1 403 X\r\nContent-Length: 21\r\n\r\n{\"message\":\"no exec\"}");
  EXPECT_EQ(failure(), "the API server answered 403: no exec");
}

TEST_F(ExecStreamEnds, AfterAllInputAndTheClosingOfItsChannel) {
  const std::string bytes = rig::pattern(1U << 20U);
  replace_file(scratch.path / "in", bytes, 0600);
  input = open_file(scratch.path / "in", O_RDONLY);
  rig::Wire wire = start();
  std::string received;
  std::string payload;
  while ((payload = next_payload(wire)).at(0) == '\0') received += payload.substr(1);
  EXPECT_EQ(payload, std::string("\xff\0", 2));
  EXPECT_TRUE(received == bytes);
  wire.send(on_channel(1, "^end000") + on_channel(2, "^end000"));
  EXPECT_EQ(status.get(), 0);
}

TEST_F(ExecStreamEnds, EvenIfEndlessInputIsNeverRead) {
  input = open_file("/dev/zero", O_RDONLY);
  rig::Wire wire = start();
  next_payload(wire);
  wire.send(on_channel(1, "^end003") + on_channel(2, "^end003"));
  EXPECT_EQ(status.get(), 3);
}

TEST_F(ExecStreamEnds, WithNoStatusAtItsDeadline) {
  deadline = std::chrono::milliseconds(1);
  rig::Wire wire = start();
  EXPECT_EQ(status.get(), std::nullopt);
  wire.await_end();
}

TEST_F(ExecStreamEnds, WithNoStatusIfInterruptedWhileNobodyReadsEitherWay) {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor unread(ends[0]);
  output.reset(ends[1]);
  check(::fcntl(output.get(), F_SETPIPE_SZ, 4096), "shrink a pipe");
  input = open_file("/dev/zero", O_RDONLY);
  rig::Wire wire = start();
  // One frame, with 8 KiB of output.
  wire.send(std::string("\x82\x7e\x20\x01\x01") + std::string(8192, 'x'));
  rig::await_readable(unread.get());
  ::eventfd_write(interrupter.get(), 1);
  EXPECT_EQ(status.get(), std::nullopt);
}

}  // namespace
}  // namespace postern::harness
