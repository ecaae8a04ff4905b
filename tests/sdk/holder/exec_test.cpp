// An exec stream, against an API server that the test plays.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <openssl/sha.h>

#include <future>

#include "agent/core/audit/signatures.hpp"
#include "common/base64.hpp"
#include "sdk/backends/kubernetes/wire/api.hpp"
#include "tests/support/scratch.hpp"
#include "tests/userspace-proxy/rig/wire.hpp"

namespace postern::harness {
namespace {

using testing::HasSubstr;

constexpr const char* kSuccess = R"({"status":"Success"})";

class ExecStreamEnds : public testing::Test {
 protected:
  // Starts a command whose output ends with "^end", and takes its stream.
  rig::Wire start(const std::string& protocol = "v5.channel.k8s.io") {
    ExecStreams streams{.deadline = std::chrono::minutes(2), .end_mark = "^end"};
    streams.files.emplace_back();
    for (const char* name : {"out", "err"})
      streams.files.push_back(open_file(scratch.path / name, O_WRONLY | O_CREAT, 0600));
    status = std::async(std::launch::async, &Api::exec, &api, "/exec", std::move(streams));

    rig::Wire wire = server.accept();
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

  std::string failure() {
    return kubernetes::error_of([&] { status.get(); });
  }

  const kubernetes::Scratch scratch;
  const rig::Identity authority = rig::make_authority("cluster");
  rig::Origin server{rig::make_server(authority, "api.test")};
  Api api{{.server = {"127.0.0.1", std::to_string(server.port())},
           .server_name = "api.test",
           .authorities = authority.certificate}};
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

}  // namespace
}  // namespace postern::harness
