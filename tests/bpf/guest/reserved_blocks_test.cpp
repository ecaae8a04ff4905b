#include <gtest/gtest.h>
#include <sys/mount.h>

#include <csignal>

#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

// The manager writes the log, and is not root.
TEST(Guest, TheAuditLogGoesOnInBlocksThatAreReservedForRoot) {
  Agent agent;
  agent.stop(SIGTERM);
  fs::remove(agent.state / "sequence");
  const std::string disk = agent.audit.parent_path();
  shell(
      fmt::format("modprobe -qa loop ext4 crc32c || true; mkfs.ext4 -q -m 25 {0} 16M && mount -o loop {0} "
                  "{1} && chmod 1777 {1}",
                  bed().write("").native(), disk));
  agent.start();
  const Enrolled sandbox = agent.add_web(kWebKey);
  const auto fill = [&] {
    return execute({{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "dd", "if=/dev/zero",
                     "of=" + disk + "/ballast", "bs=1k", "oflag=append", "conv=notrunc,fsync"}});
  };
  for (int turn = 0; turn < 3; ++turn) EXPECT_NE(fill().err.find("No space left"), std::string::npos);

  for (int request = 0; request < 10; ++request) EXPECT_EQ(sandbox.key_seen(), kWebKey);
  agent.remove(sandbox.name(), true);
  const Result result = agent.stop(SIGTERM);
  EXPECT_EQ(result.err.find("cannot write the audit log"), std::string::npos) << result.err;
  EXPECT_EQ(read_file(agent.audit), result.out);
  ::umount2(disk.c_str(), MNT_DETACH);
}

}  // namespace
}  // namespace postern::test
