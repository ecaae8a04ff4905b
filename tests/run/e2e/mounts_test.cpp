// What the command sees of the host's mounts, and of the files that they cover.
#include <sys/mount.h>

#include "common/host/unix_socket.hpp"
#include "run/view.hpp"
#include "tests/run/e2e/run.hpp"

namespace postern::test {
namespace {

class HostMount : public testing::Test {
 protected:
  void TearDown() override {
    for (; !points_.empty(); points_.pop_back()) ::umount2(points_.back().c_str(), MNT_DETACH);
  }

  void bind(const fs::path& source, const fs::path& point) {
    check(::mount(source.c_str(), point.c_str(), nullptr, MS_BIND, nullptr), "bind {}", point.native());
    points_.push_back(point);
  }

  // Shows the files of `lower`, and a program at tools/tool.
  void overlay(const fs::path& point, const fs::path& lower) {
    const fs::path layer = bed().make_folder();
    make_directory(layer / "tools", 0755);
    replace_file(layer / "tools/tool", "#!/bin/sh\necho ran\n", 0755);
    const std::string options = fmt::format("lowerdir={}:{}", layer.native(), lower.native());
    check(::mount("test", point.c_str(), "overlay", MS_RDONLY, options.c_str()), "mount an overlay");
    points_.push_back(point);
  }

  const fs::path covered = bed().write("covered\n");
  const fs::path folder = covered.parent_path();

 private:
  std::vector<fs::path> points_;
};

TEST_F(HostMount, AnOverlayThatExtendsTheSystemIsSeen) {
  for (const fs::path point : {"/usr/games", "/etc/opt", "/opt"}) {
    // The build may be in /opt.
    overlay(point, is_within(bed().build, point) ? point : folder);
    const Result result = execute(Call().of({point / "tools/tool"}));
    EXPECT_EQ(result.out, "ran\n") << result;
  }
}

TEST_F(HostMount, AnotherOverlayIsLeftOutAndTheErrorGivesTheFix) {
  overlay(folder, bed().make_folder());
  const fs::path tools = folder / "tools";
  const Result hidden = execute(Call().of({tools / "tool"}));
  EXPECT_EQ(hidden.status, 127);
  EXPECT_THAT(hidden.err, testing::EndsWith("add --ro " + tools.native() + "\n"));
  for (const fs::path& shared : {tools, folder}) {
    const Result result = execute(Call{.flags = {"--ro", shared}}.of({tools / "tool"}));
    EXPECT_EQ(result.out, "ran\n") << result;
  }
}

TEST_F(HostMount, AnOverlayThatIsLeftOutStillCoversItsFolder) {
  const std::string look = fmt::format("cd {} && echo in; cat *", folder.native());
  EXPECT_EQ(Call().script(look).out, "in\ncovered\n");
  overlay(folder, bed().make_folder());
  EXPECT_EQ(Call().script(look).out, "in\n");
}

// The kernel stacks overlays two deep at most.
TEST_F(HostMount, OneThatCannotTakeAnOverlayStillCoversItsFolder) {
  const fs::path first = bed().make_folder();
  overlay(first, bed().make_folder());
  bind(folder, "/usr/games");
  make_directory(folder / "inner", 0755);
  replace_file(folder / "inner/file", "inner\n", 0644);
  EXPECT_EQ(Call().script("cat /usr/games/inner/file").out, "inner\n");
  overlay("/usr/games/inner", first);
  const Result result = Call().script("ls -A /usr/games/inner && echo listed");
  EXPECT_EQ(result.out, "listed\n");
  EXPECT_THAT(result.err, HasSubstr("cannot lay an overlay on /usr/games/inner"));
}

TEST_F(HostMount, ASystemFolderThatCannotTakeAnOverlayStopsTheRunWithItsFix) {
  overlay(folder, "/etc");
  overlay("/etc", folder);
  const Result refused = Call().script("true");
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("pass --ro /etc"));
  const Result result = Call{.flags = {"--ro", "/etc"}}.script("id -un");
  EXPECT_EQ(result.out, "nobody\n") << result;
}

TEST_F(HostMount, ASecretThatAnOverlayShowsDoesNotCountAsHidden) {
  const fs::path point = bed().make_folder();
  overlay(point, folder);
  const View view({}, User::for_sandbox());
  EXPECT_FALSE(view.keeps_hidden(point / "file"));
  replace_file("/run/hidden", "", 0644);
  EXPECT_TRUE(view.keeps_hidden("/run/hidden"));
}

TEST_F(HostMount, ADeviceOrASocketStillCoversItsFile) {
  const std::string look = fmt::format("cat {} && echo read", covered.native());
  EXPECT_EQ(Call().script(look).out, "covered\nread\n");
  const fs::path socket = bed().make_folder() / "socket";
  const Descriptor listener = listen_at(socket);
  for (const fs::path& cover : {fs::path("/dev/null"), socket}) {
    bind(cover, covered);
    EXPECT_EQ(Call().script(look).out, "read\n") << cover;
  }
}

}  // namespace
}  // namespace postern::test
