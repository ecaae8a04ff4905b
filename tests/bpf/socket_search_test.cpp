// A survey finds every socket of a workload, and holds none that it need not change.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include "common/host/process.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

// The script runs as nobody, with 3,000 descriptors open, and calls ready().
std::unique_ptr<Process> start_socket_holder(const Cgroup* cgroup, const std::string& script) {
  const std::string start = R"(
import ctypes, os, resource, signal, socket, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
for _ in range(3000): os.dup(0)
def ready(wait=signal.pause):
    print("ready", flush=True)
    wait()
)";
  auto process = std::make_unique<Process>(
      Command{.words = as_nobody() + Words{"/usr/bin/python3", "-ISc", start + script}, .cgroup = cgroup});
  process->await_output("ready");
  return process;
}

SandboxSettings holder_settings(const std::string& rules = "") {
  return {.policy = policy_with("egress: [" + rules + "]"), .accepted_risks = {{Risk::socket_families}}};
}

std::string foreign_sockets_of(const Agent& agent, const std::string& name) {
  for (const Finding& finding : agent.show(name).risks) {
    if (finding.risk == Risk::foreign_sockets) return finding.detail;
  }
  return "";
}

// The parameter says whether the kernel's types are hidden, so that sockets must be copied.
class SocketSurvey : public testing::TestWithParam<bool> {
 protected:
  static constexpr const char* kTypes = "/sys/kernel/btf";

  void SetUp() override {
    if (GetParam()) check(::mount("hidden", kTypes, "tmpfs", 0, nullptr), "hide the kernel's types");
    agent.emplace();
  }

  void TearDown() override {
    if (GetParam()) ::umount2(kTypes, MNT_DETACH);
    EXPECT_EQ(agent->process().err().find("sockets are copied") != std::string::npos, GetParam());
  }

  std::optional<Agent> agent;
  const Cgroup cgroup = bed().make_cgroup();
};

TEST_P(SocketSurvey, FindsAForeignSocketBehindThousandsOfDescriptors) {
  const std::string script = "held = socket.socket(); ready()";
  const auto native = start_socket_holder(&cgroup, script);
  const std::string name = agent->add(cgroup, holder_settings()).name;
  EXPECT_TRUE(agent->show(name).healthy);

  const auto stranger = start_socket_holder(nullptr, script);
  ASSERT_TRUE(cgroup.write("cgroup.procs", std::to_string(stranger->pid())));
  EXPECT_THAT(foreign_sockets_of(*agent, name),
              HasSubstr(fmt::format("process {} holds a socket that was made outside", stranger->pid())));
  agent->remove(name, true);
  EXPECT_THAT(refusal_of([&] { agent->add(cgroup, holder_settings()); }), HasSubstr("foreign-sockets"));
}

TEST_P(SocketSurvey, GivesAListenerFromBeforeEnrolmentToTheSandbox) {
  const Cgroup below = Cgroup::make(cgroup.path() / "below");
  const auto server =
      start_socket_holder(&below, "held = socket.create_server(('127.0.0.1', 8471)); ready()");
  // No process of the sandbox holds this one, so no survey finds it.
  const Descriptor unclaimed = listen_on(at("127.0.0.1", 8472), SOCK_STREAM, &below);
  EXPECT_TRUE(agent->add(cgroup, holder_settings()).healthy);
  EXPECT_EQ(try_connect(cgroup, at("127.0.0.1", 8471)), 0);
  EXPECT_EQ(try_connect(cgroup, at("127.0.0.1", 8472)), EPERM);
}

TEST_P(SocketSurvey, ResetsOnlyTheConnectionsThatAnUpdateCuts) {
  const std::string name =
      agent->add(cgroup, holder_settings(echo_rule() + "," + echo_rule(kOtherEcho))).name;
  const auto client = start_socket_holder(&cgroup, R"(
kept, cut = (socket.create_connection(("10.99.0.2", port)) for port in (7000, 7001))
try: ready(lambda: cut.recv(1))
except OSError: print("reset", flush=True)
kept.send(b"still open"); print(kept.recv(99)))");
  agent->update(name, {.policy = holder_settings(echo_rule()).policy});
  EXPECT_THAT(client->wait().out, AllOf(HasSubstr("reset"), HasSubstr("still open")));
}

INSTANTIATE_TEST_SUITE_P(Kernels, SocketSurvey, testing::Bool(),
                         [](const auto& given) { return given.param ? "WithoutBtf" : "WithBtf"; });

TEST(SocketSurveyOfThreads, FindsADescriptorTableThatOnlyOneThreadHas) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const std::string script = R"(
def hold():
    assert ctypes.CDLL(None).unshare(0x400) == 0  # CLONE_FILES
    held = socket.socket()
    ready()
threading.Thread(target=hold).start())";
  const auto native = start_socket_holder(&cgroup, script);
  const std::string name = agent.add(cgroup, holder_settings()).name;
  EXPECT_EQ(foreign_sockets_of(agent, name), "");
  const auto stranger = start_socket_holder(nullptr, script);
  ASSERT_TRUE(cgroup.write("cgroup.procs", std::to_string(stranger->pid())));
  EXPECT_THAT(foreign_sockets_of(agent, name),
              HasSubstr(fmt::format("of process {} holds a socket", stranger->pid())));
}

TEST(SocketSurveyOfAServer, NeverKeepsItsPortFromIt) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  const std::string name = agent.add(cgroup, holder_settings()).name;
  const auto server = start_socket_holder(&cgroup, R"(
os.closerange(3, 4000)
def rebind():
    while True:
        for held in [socket.create_server(("127.0.0.1", port)) for port in range(21000, 21300)]: held.close()
ready(rebind))");
  for (int survey = 0; survey < 50; ++survey) {
    ASSERT_TRUE(agent.show(name).healthy);
    ASSERT_TRUE(agent.update(name, {}).healthy);
  }
  ASSERT_TRUE(server->is_running()) << server->err();

  // The control: a copy does keep it.
  const Descriptor process = open_process(server->pid());
  std::vector<Descriptor> copies;
  await("the server to fail", [&] {
    if (Descriptor copy = copy_descriptor(process, 3)) copies.push_back(std::move(copy));
    return !server->is_running();
  });
  EXPECT_THAT(server->err(), HasSubstr("Address already in use"));
}

}  // namespace
}  // namespace postern::test
