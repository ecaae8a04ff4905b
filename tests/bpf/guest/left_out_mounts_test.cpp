// The mounts that `run` leaves out and that need a kernel module: FUSE and automounts.
#include <fcntl.h>
#include <sys/mount.h>

#include <array>

#include "tests/run/e2e/run.hpp"

namespace postern::test {
namespace {

// No server answers on these mounts, so a run that looked inside would hang.
void expect_covered(const char* type, const std::string& options, const Words& flags, const fs::path& point) {
  make_directory(point, 0755);
  replace_file(point / "file", "covered\n", 0644);
  const std::string look = fmt::format("cd {} && echo in; cat *", point.native());
  EXPECT_EQ(Call{.flags = flags}.script(look).out, "in\ncovered\n");
  check(::mount("test", point.c_str(), type, 0, options.c_str()), "mount {}", type);
  const Result result = Call{.flags = flags}.script(look);
  ::umount2(point.c_str(), MNT_DETACH);
  EXPECT_EQ(result.out, "in\n") << result;
}

TEST(Guest, AFuseMountStillCoversItsFolder) {
  shell("modprobe fuse");
  const Descriptor server = open_file("/dev/fuse", O_RDWR);
  expect_covered("fuse", fmt::format("fd={},rootmode=40000,user_id=0,group_id=0", server.get()), {},
                 bed().make_folder());
}

TEST(Guest, AnAutomountStillCoversItsFolderEvenBelowASharedOne) {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  const Descriptor server(ends[0]);
  const Descriptor kernel(ends[1]);
  // Only the server's process group passes an automount without waiting.
  const std::string options = fmt::format("fd={},pgrp=1,minproto=5,maxproto=5,direct", kernel.get());
  expect_covered("autofs", options, {}, bed().make_folder());
  const fs::path shared = bed().make_folder();
  expect_covered("autofs", options, {"--ro", shared}, shared / "mounted");
}

}  // namespace
}  // namespace postern::test
