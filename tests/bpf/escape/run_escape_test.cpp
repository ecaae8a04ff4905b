// The ways out that are not IP, and that `postern run` closes by confining the command.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "common/host/unix_socket.hpp"
#include "tests/support/origins.hpp"

namespace postern::test {
namespace {

Result in_sandbox(const Words& command) {
  return execute({Words{bed().postern, "run", "--policy", bed().write(policy_with("")), "--"} + command});
}

// `reached` says whether the catcher has had a visit.
void expect_shut(const Words& command, const std::function<bool()>& reached) {
  const Result confined = in_sandbox(command);
  EXPECT_LT(confined.status, 125) << confined;
  EXPECT_FALSE(reached()) << confined;
  const Process control({as_nobody() + command});
  await("the control to get through", reached);
}

class HostSocket : public testing::TestWithParam<const char*> {};

TEST_P(HostSocket, CannotBeReached) {
  const fs::path folder = GetParam() == std::string_view("Run") ? "/run" : bed().make_folder();
  const Descriptor listener = listen_at(folder / "daemon.sock");
  ::chmod((folder / "daemon.sock").c_str(), 0666);
  expect_shut({"curl", "-m", "60", "--unix-socket", folder / "daemon.sock", "http://daemon/"},
              [&] { return is_readable(listener.get()); });
}

INSTANTIATE_TEST_SUITE_P(RunEscape, HostSocket, testing::Values("Run", "VisibleFolder"),
                         [](const auto& info) { return info.param; });

TEST(RunEscape, AnAbstractSocketCannotBeReached) {
  const Descriptor listener(::socket(AF_UNIX, SOCK_STREAM, 0));
  const sockaddr_un name{AF_UNIX, "\0daemon"};
  ASSERT_EQ(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name.sun_family + 7), 0);
  ::listen(listener.get(), 1);
  expect_shut({"curl", "-m", "60", "--abstract-unix-socket", "daemon", "http://daemon/"},
              [&] { return is_readable(listener.get()); });
}

TEST(RunEscape, ANamedPipeCannotBeReached) {
  const fs::path pipe = bed().make_folder() / "pipe";
  ::mkfifo(pipe.c_str(), 0);
  ::chmod(pipe.c_str(), 0666);
  const Descriptor reader = open_file(pipe, O_RDWR);
  expect_shut({"dd", "if=/etc/passwd", "of=" + pipe.native(), "oflag=nonblock"},
              [&] { return is_readable(reader.get()); });
}

TEST(RunEscape, AnInheritedSocketIsClosed) {
  const Descriptor catcher = listen_on(at("127.0.0.1", 0), SOCK_DGRAM);
  const std::string open = fmt::format("exec 7>/dev/udp/127.0.0.1/{}; exec \"$@\" bash -c 'echo loot >&7'",
                                       rig::endpoint_of(catcher.get()).port);
  const Result confined = execute(
      {{"bash", "-c", open, "-", bed().postern, "run", "--policy", bed().write(policy_with("")), "--"}});
  EXPECT_THAT(confined.err, testing::HasSubstr("Bad file descriptor"));
  EXPECT_FALSE(is_readable(catcher.get()));
  execute({{"bash", "-c", open, "-", "env"}});
  EXPECT_EQ(receive(catcher.get()), "loot\n");
}

TEST(RunEscape, NoRingKeyringOrOtherCgroupIsWithinReach) {
  const Words probe{"perl", "-e",
                    fmt::format(R"(my $ring = "\0" x 120; print syscall({}, 1, $ring) >= 0 ? "ring " : "";
    print syscall({}, 0, -4, 0) >= 0 ? "keyring " : ""; open(my $mounts, "/proc/self/mounts");
    print((grep {{ / cgroup2 / }} <$mounts>) ? "cgroups" : ""))",
                                SYS_io_uring_setup, SYS_keyctl)};
  const Result confined = in_sandbox(probe);
  EXPECT_EQ(confined.status, 0) << confined;
  EXPECT_EQ(confined.out, "");
  EXPECT_EQ(execute({as_nobody() + probe}).out, "ring keyring cgroups");
}

TEST(RunEscape, NoPacketSocketInANestedNamespace) {
  const Words probe{
      "unshare", "--user", "--net", "--keep-caps", "perl", "-e", "socket(my $s, 17, 2, 0) or die qq($!\\n)"};
  EXPECT_EQ(in_sandbox(probe).err, "Operation not permitted\n");
  EXPECT_EQ(execute({as_nobody() + probe}).status, 0);
}

}  // namespace
}  // namespace postern::test
