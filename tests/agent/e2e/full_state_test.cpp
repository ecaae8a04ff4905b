// With the agent's tmpfs full, all that takes access away still works, and so does a restart.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <csignal>
#include <thread>

#include "tests/agent/e2e/helpers.hpp"

namespace postern::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

struct FullState : testing::Test {
  FullState() {
    agent->stop(SIGTERM);
    check(::mount("state", folder.c_str(), "tmpfs", 0, "size=16m,nr_inodes=500,mode=0755"), "mount a tmpfs");
    agent->start();
  }
  ~FullState() override {
    filler = {};
    agent.reset();
    ::umount2(folder.c_str(), MNT_DETACH);
  }

  // It goes on, and so takes whatever the agent frees.
  void fill() {
    Descriptor file = open_file(folder / "filler", O_WRONLY | O_CREAT | O_APPEND, 0600);
    const std::string page(4096, 'x');
    while (write_all(file.get(), page)) continue;
    filler = std::jthread([file = std::move(file), page](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (!write_all(file.get(), page)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  }
  void make_room() {
    filler = {};
    remove_tree(folder / "filler");
  }

  std::optional<Agent> agent{Words{"--accept-risk", "socket-families"}};
  const fs::path folder = agent->state;
  std::jthread filler;
};

TEST_F(FullState, ASandboxIsClosedAndStaysSoThroughARestart) {
  const Enrolled closed = agent->add_web(kWebKey, echo_rule());
  const Enrolled kept = agent->add_web("key-of-the-neighbour", echo_rule());
  const auto workload = occupy(closed);
  ASSERT_EQ(closed.key_seen(), kWebKey);
  ASSERT_EQ(kept.key_seen(), "key-of-the-neighbour");
  fill();

  EXPECT_EQ(agent->remove(closed.name()).phase, Phase::closed);
  EXPECT_EQ(try_connect(closed.cgroup, at(kOrigin, kEcho)), EPERM);
  for (const std::string& name : list_directory(agent->files_of(closed)))
    EXPECT_THAT(try_read_file(agent->files_of(closed) / name).value_or(""), Not(HasSubstr(kWebKey))) << name;

  for (const int signal : {SIGKILL, SIGTERM}) {
    agent->stop(signal);
    agent->start();
    EXPECT_EQ(agent->show(closed.name()).phase, Phase::closed);
    EXPECT_EQ(try_connect(closed.cgroup, at(kOrigin, kEcho)), EPERM);
    EXPECT_THAT(agent->show(kept.name()).problems, IsEmpty());
    EXPECT_EQ(kept.key_seen(), "key-of-the-neighbour");
  }
  EXPECT_EQ(agent->remove(closed.name(), true).phase, Phase::gone);
  EXPECT_EQ(agent->remove(kept.name()).phase, Phase::gone);
  EXPECT_THAT(agent->status().sandboxes, IsEmpty());
  EXPECT_EQ(agent->entries_in("rules"), 0);
  EXPECT_EQ(records_in(agent->audit, {{"action", "run-record"}}).size(), 2);
}

TEST_F(FullState, WithNoInodeLeftASandboxIsRemoved) {
  const Enrolled sandbox = agent->add_web(kWebKey, echo_rule());
  const auto workload = occupy(sandbox);
  for (int file = 0; ::mknod((folder / std::to_string(file)).c_str(), S_IFREG, 0) == 0;) ++file;
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_EQ(agent->remove(sandbox.name()).phase, Phase::closed);
  agent->stop(SIGKILL);
  agent->start();
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_EQ(agent->remove(sandbox.name(), true).phase, Phase::gone);
}

TEST_F(FullState, ASecretIsRotatedAndAPolicyNarrowed) {
  const Enrolled sandbox = agent->add_web(kWebKey, echo_rule());
  ASSERT_EQ(sandbox.key_seen(), kWebKey);
  fill();
  agent->update(sandbox.name(), {.policy = web_policy(), .secrets = {{"key", Secret("the-rotated-key")}}});
  agent->stop(SIGKILL);
  agent->start();
  EXPECT_EQ(sandbox.key_seen(), "the-rotated-key");
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
}

TEST_F(FullState, AChangeThatCannotBeSavedClosesTheSandboxOnlyIfItTakesSomethingAway) {
  const Enrolled sandbox = agent->add_web(kWebKey, echo_rule());
  const auto workload = occupy(sandbox);
  const std::string comment = "#" + std::string(20000, '-');
  fill();
  const auto refusal = [&](const std::string& rules) {
    return refusal_of([&] { agent->update(sandbox.name(), {.policy = web_policy(rules) + comment}); });
  };
  EXPECT_THAT(refusal(echo_rule() + "," + echo_rule(kOtherEcho)), HasSubstr("No space left"));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_THAT(refusal(""), AllOf(HasSubstr("it is closed"), HasSubstr("No space left")));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_THAT(agent->show(sandbox.name()).problems, Contains(HasSubstr("it is closed")));
}

TEST_F(FullState, AnAddThatIsRefusedLeavesNothing) {
  const Cgroup cgroup = bed().make_cgroup();
  fill();
  EXPECT_THAT(refusal_of([&] { agent->add(cgroup, {.policy = policy_with("")}); }),
              HasSubstr("No space left"));
  EXPECT_THAT(list_directory(agent->state / "private/sandboxes"), IsEmpty());
  EXPECT_FALSE(fs::exists(agent->workers.path() / std::to_string(cgroup.id())));
  make_room();
  EXPECT_TRUE(agent->add(cgroup, {.policy = policy_with("")}).healthy);
}

TEST_F(FullState, AWorkerServesOnAndItsLostEventsAreCounted) {
  const Enrolled sandbox = agent->add_web(kWebKey);
  rig::Wire wire = sandbox.dial_api();
  fill();
  // Their events need more than the page that the worker has.
  for (int request = 0; request < 100; ++request) ASSERT_EQ(Enrolled::key_seen(wire), kWebKey);
  EXPECT_EQ(agent->show(sandbox.name()).worker_pid, sandbox.status.worker_pid);
  await_record(agent->audit, {{"action", "events-dropped"}});
  make_room();
  get(wire, "api.test", "/with-room");
  await_record(agent->audit, {{"path", "/with-room"}});
}

}  // namespace
}  // namespace postern::test
