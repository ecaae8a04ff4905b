// Who reads a sandbox's tar streams, when the caller is root.
#include <unistd.h>

#include "tests/sdk/task/task_scene.hpp"

namespace postern::test {
namespace {

// Notes the caller's user whenever a tar stream is asked for.
class TarWatch final : public Driver {
 public:
  void start(const SandboxSpec& spec) override { inner_.start(spec); }
  void end_setup() override {}
  std::string workspace() const override { return inner_.workspace(); }
  Evidence close() override { return inner_.close(); }
  Exit run(const Invocation& invocation) override {
    for (const std::string& word : invocation.command) {
      if (word.find("tar -cf") != std::string::npos) readers += ::geteuid() == 0 ? "root " : "other ";
    }
    // The task's URL stands for the scene's repository.
    Invocation redirected = invocation;
    redirected.environment.insert({{"GIT_CONFIG_COUNT", "1"},
                                   {"GIT_CONFIG_KEY_0", "url." + source + ".insteadOf"},
                                   {"GIT_CONFIG_VALUE_0", kUrl}});
    return inner_.run(redirected);
  }

  static constexpr const char* kUrl = "https://git.test/acme/app.git";
  std::string source;
  std::string readers;

 private:
  NoSandbox inner_;
};

class RootDeathTest : public TaskScene {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "it needs root";
    raise_to_l3();
    task.command = {"sh", "-c", "echo two >src/a"};
    task.may_change = {"**"};
  }

  // Root does not come back, so this is for a child process.
  [[noreturn]] void run_and_tell(decltype(&run_task) run) {
    // The folders above the build may be closed to other users.
    fs::current_path(fs::path(POSTERN_PROGRAM).parent_path());
    options.program = "./postern";
    TarWatch driver;
    driver.source = folder / "app";
    const TaskReport report = run(task, driver, options);
    const bool has_patch = report.patch.value_or("").ends_with("-one\n+two\n");
    fmt::print(stderr, "read by {}and root is {}. {}", driver.readers, ::setuid(0) == 0 ? "kept" : "gone",
               report.reason);
    ::_exit(has_patch && report.evidence.destroyed ? 0 : 1);
  }
};

TEST_F(RootDeathTest, IsGoneBeforeTheChangesAreRead) {
  EXPECT_EXIT(run_and_tell(run_task_dropping_root), testing::ExitedWithCode(0),
              "read by other and root is gone");
  EXPECT_EXIT(run_and_tell(run_task), testing::ExitedWithCode(0), "read by root and root is kept");
}

TEST_F(RootDeathTest, IsGoneBeforeACloneIsRead) {
  task.repository = {.url = TarWatch::kUrl};
  EXPECT_EXIT(run_and_tell(run_task_dropping_root), testing::ExitedWithCode(0),
              "read by other other and root is gone");
  EXPECT_EXIT(run_and_tell(run_task), testing::ExitedWithCode(0), "read by root root and root is kept");
}

TEST_F(RootDeathTest, NoCommandRunsIfItsWorkCouldNotComeBack) {
  // The scene's folder is closed to other users.
  EXPECT_EXIT((::setenv("TMPDIR", folder.c_str(), 1), run_and_tell(run_task_dropping_root)),
              testing::ExitedWithCode(1), "read by and root is gone. cannot go on without root.*TMPDIR");
}

}  // namespace
}  // namespace postern::test
