// The agent's commands, its socket and its settings, as an operator uses them.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "common/host/mounts.hpp"
#include "common/host/network_namespace.hpp"
#include "common/host/unix_socket.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::unique_ptr<Process> occupy(const Cgroup& cgroup, const Words& identity = as_nobody(), int network = -1) {
  auto process =
      std::make_unique<Process>(Command{.words = identity + Words{"sh", "-c", "echo in; exec sleep 600"},
                                        .cgroup = &cgroup,
                                        .network_namespace = network});
  process->await_output("in");
  return process;
}

SandboxSettings closed_policy() {
  return {.policy = policy_with(""), .accepted_risks = {{Risk::socket_families}}};
}

TEST(Commands, AddShowListUpdateAndRemove) {
  Agent agent;
  Enrolled sandbox{bed().make_cgroup()};
  const Result added =
      agent.cli({"sandbox", "add", "--cgroup", sandbox.cgroup.name(), "--name", "job", "--policy",
                 bed().write(web_policy()), "--secret", "key=env:KEY", "--limit", "connections=64"},
                {"KEY=sk-real-first"});
  ASSERT_EQ(added.status, 0) << added;
  sandbox.status = agent.show("job");
  EXPECT_EQ(sandbox.key_seen(), "sk-real-first");
  EXPECT_THAT(read_file(sandbox.status.trust_directory / "environment"),
              HasSubstr("API_KEY=postern-placeholder-model\n"));

  EXPECT_THAT(agent.cli({"sandbox", "list"}).out,
              testing::ContainsRegex("job +[0-9]+ +serving +healthy +test"));
  Fields shown = flatten(agent.cli({"sandbox", "show", std::to_string(sandbox.cgroup.id()), "--json"}).out);
  EXPECT_EQ(shown["limits.connections"], "64");
  EXPECT_EQ(shown["counters.requests"], "1");
  EXPECT_EQ(agent.cli({"status"}).status, 0);

  rig::Wire open = sandbox.dial_api();
  const fs::path file = bed().write("sk-real-second\n");
  fs::permissions(file, fs::perms::owner_read);
  const Result updated = agent.cli({"sandbox", "update", "job", "--secret", "key=file:" + file.native()});
  EXPECT_EQ(Enrolled::key_seen(open), "sk-real-second");
  await_record(agent.audit, {{"layer", "credential"}, {"action", "rotate"}});
  EXPECT_THAT(agent.cli({"sandbox", "update", "job", "--secret", "kye=env:KEY"}, {"KEY=x"}).err,
              HasSubstr("no use for a secret named \"kye\""));
  agent.update("job", {.secrets = {{"key", Secret()}}});
  EXPECT_THAT(Enrolled::key_seen(open), HasSubstr("503"));

  EXPECT_EQ(agent.cli({"sandbox", "remove", "job"}).out, "job is removed\n");
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kForbidden, kEcho)), 0);
  EXPECT_THAT(agent.cli({"sandbox", "show", "job"}).err, HasSubstr("there is no sandbox job"));
  const Result ended = agent.stop(SIGTERM);
  EXPECT_EQ(ended.status, 0);
  EXPECT_EQ(ended.out, read_file(agent.audit));
  EXPECT_THAT(added.out + updated.out + ended.out + ended.err, Not(HasSubstr("sk-real")));
  EXPECT_THAT(list_directory(agent.state), testing::UnorderedElementsAre("agent.lock", "sequence"));
  EXPECT_FALSE(agent.workers.exists());
  EXPECT_THAT(agent.cli({"status"}).err, HasSubstr("start `postern agent`"));
}

TEST(Commands, AContainerWithItsOwnNetworkGetsItsWorkerThere) {
  const Agent agent;
  const Descriptor network = make_network_namespace();
  Enrolled sandbox{bed().make_cgroup()};
  const auto process = occupy(sandbox.cgroup, as_nobody(), network.get());
  sandbox.status = agent.add(sandbox.cgroup, {.policy = web_policy(),
                                              .secrets = {{"key", Secret(kWebKey)}},
                                              .accepted_risks = {{Risk::socket_families}}});
  EXPECT_THAT(refusal_of([&] { look_up(sandbox.cgroup, "api.test"); }), HasSubstr("not permitted"));
  const InNamespace there(network);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
}

TEST(Commands, RemovingABusySandboxClosesItUntilItIsEmpty) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web("sk-real-closing", echo_rule());
  auto process = occupy(sandbox.cgroup);
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
  EXPECT_THAT(agent.cli({"sandbox", "remove", sandbox.name()}).out, HasSubstr("is closed"));
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), EPERM);
  EXPECT_FALSE(agent.worker_cgroup(sandbox).populated());
  EXPECT_THAT(read_file(agent.files_of(sandbox) / "record.json"),
              Not(AnyOf(HasSubstr("sk-real"), HasSubstr("PRIVATE KEY"))));

  process.reset();
  await_record(agent.audit, {{"action", "end"}, {"detail", "its cgroup is empty"}});
  EXPECT_THAT(agent.status().sandboxes, IsEmpty());
  EXPECT_EQ(try_connect(sandbox.cgroup, at(kOrigin, kEcho)), 0);
}

TEST(Commands, ASandboxWhoseCgroupGoesIsCleanedUp) {
  const Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey, echo_rule());
  EXPECT_GT(agent.entries_in("rules"), 0);
  Cgroup::destroy(sandbox.cgroup.path());
  await_record(agent.audit, {{"action", "end"}, {"detail", "its cgroup is gone"}});
  EXPECT_THAT(agent.status().sandboxes, IsEmpty());
  for (const fs::path& path :
       {agent.links_of(sandbox), agent.files_of(sandbox), sandbox.status.trust_directory})
    EXPECT_FALSE(fs::exists(path));
  EXPECT_FALSE(agent.workers.populated());
  EXPECT_EQ(agent.entries_in("rules") + agent.entries_in("counters"), 0);
}

TEST(Admission, RefusesCgroupsThatCannotBeSandboxes) {
  const Agent agent;
  const Enrolled taken = agent.add(closed_policy());
  const auto refusal = [&](const fs::path& cgroup, const Words& more = {}) {
    return agent
        .cli(Words{"sandbox", "add", "--cgroup", cgroup, "--policy", bed().write(policy_with(""))} + more)
        .err;
  };
  // The root also holds the agent, and privileged processes: three checks keep programs off it.
  EXPECT_THAT(refusal("/"), AnyOf(HasSubstr("root cgroup"), HasSubstr("holds the agent")));
  EXPECT_THAT(refusal(bed().tools->path()), HasSubstr("holds the agent itself"));
  EXPECT_THAT(refusal(agent.workers.path()), HasSubstr("workers"));
  EXPECT_THAT(refusal(taken.cgroup.path()), HasSubstr("already the sandbox"));
  EXPECT_THAT(refusal(Cgroup::make(taken.cgroup.path() / "child").path()), HasSubstr("cannot nest"));
  EXPECT_THAT(refusal("/no/such.service"), HasSubstr("there is no cgroup"));
  EXPECT_THAT(refusal(bed().make_cgroup().path(), {"--name", taken.name()}), HasSubstr("is taken"));
  EXPECT_THAT(refusal(bed().make_cgroup().path(), {"--name", "../\x1b"}),
              AllOf(HasSubstr("cannot name"), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(refusal(bed().make_cgroup().path()), "");
  EXPECT_EQ(agent.status().sandboxes.size(), 2);
}

TEST(Admission, RefusesAWorkloadThatItCannotHoldAndLeavesItAsItWas) {
  const Agent agent;
  const Cgroup cgroup = bed().make_cgroup();
  auto process = occupy(cgroup, {"env"});
  EXPECT_THAT(refusal_of([&] { agent.add(cgroup, closed_policy()); }),
              AllOf(HasSubstr("SYS_ADMIN"), HasSubstr("move itself out")));
  EXPECT_EQ(try_connect(cgroup, at(kForbidden, kEcho)), 0);

  process.reset();
  process = occupy(cgroup);
  const std::string name = agent.add(cgroup, closed_policy()).name;
  EXPECT_EQ(agent.cli({"status"}).status, 0);
  // One that turns up later cannot be refused, but is never passed over.
  const auto late = occupy(cgroup, {"env"});
  const Result status = agent.cli({"status"});
  EXPECT_EQ(status.status, 1);
  EXPECT_THAT(status.out, testing::ContainsRegex("RISK +" + name + ": privileged"));
  await_record(agent.audit, {{"action", "risk"}});
}

TEST(Admission, OneCheckJudgesEachSandboxByItsOwnAncestorsAsTheyAreNow) {
  const Agent agent;
  const Cgroup opened = bed().make_cgroup();
  const Cgroup kept = bed().make_cgroup();
  std::vector<std::unique_ptr<Process>> processes;
  for (const fs::path& path : {opened.path() / "a", kept.path() / "b", opened.path() / "c"}) {
    const Cgroup cgroup = Cgroup::make(path);
    processes.push_back(occupy(cgroup));
    agent.add(cgroup, closed_policy());
  }
  const auto able_to_leave = [&] {
    Words names;
    for (const SandboxStatus& sandbox : agent.status().sandboxes) {
      if (std::ranges::count(sandbox.risks, Risk::leave_cgroup, &Finding::risk) > 0)
        names.push_back(sandbox.cgroup.filename());
    }
    return names;
  };
  EXPECT_THAT(able_to_leave(), IsEmpty());
  ASSERT_EQ(::chmod((opened.path() / "cgroup.procs").c_str(), 0666), 0);
  EXPECT_THAT(able_to_leave(), testing::UnorderedElementsAre("a", "c"));
  ASSERT_EQ(::chmod((opened.path() / "cgroup.procs").c_str(), 0644), 0);
  EXPECT_THAT(able_to_leave(), IsEmpty());
}

TEST(Admission, RefusesRootWhoCouldReadTheSecretsAndAnyoneWhoCanAskTheHostsResolver) {
  const Agent agent;
  const auto refusal = [&](const Words& wrapper) {
    const Cgroup cgroup = bed().make_cgroup();
    const auto process = occupy(cgroup, wrapper);
    return refusal_of([&] { agent.add(cgroup, closed_policy()); });
  };
  const auto hiding = [](const fs::path& folder) {
    return Words{"unshare", "--mount", "sh", "-c", R"(mount -t tmpfs hidden "$0" && exec "$@")", folder};
  };
  const Words powerless{"setpriv", "--bounding-set=-all", "--inh-caps=-all"};
  EXPECT_THAT(refusal(powerless), HasSubstr("can read every sandbox's secrets"));
  EXPECT_THAT(refusal(hiding(agent.state) + powerless), Not(HasSubstr("secrets")));

  make_directory("/run/nscd", 0755);
  const Descriptor daemon = listen_at("/run/nscd/socket");
  ::chmod("/run/nscd/socket", 0666);
  EXPECT_THAT(refusal(as_nobody()), HasSubstr("hide /run/nscd/socket"));
  EXPECT_EQ(refusal(hiding("/run/nscd") + as_nobody()), "");
  remove_tree("/run/nscd");
}

TEST(Settings, AnAgentRefusesPlacesThatAreNotItsOwn) {
  Agent agent;
  const Enrolled sandbox = agent.add_web(kWebKey);
  const auto refusal = [](const fs::path& state, const fs::path& workers) {
    return execute({{bed().postern, "agent", "--state-dir", state, "--worker-cgroup", workers}}).err;
  };
  const fs::path spare = bed().make_cgroup().path();
  EXPECT_THAT(refusal(bed().make_folder(), spare), HasSubstr("others than root can write"));
  const fs::path used = bed().make_folder() / "used";
  make_directory(used, 0755);
  make_directory(used / "private/mine", 0755);
  EXPECT_THAT(refusal(used, spare), HasSubstr("is not postern's"));
  EXPECT_TRUE(fs::exists(used / "private/mine"));
  EXPECT_THAT(refusal(bed().make_folder() / "other", agent.workers.path()), HasSubstr("another state"));
  agent.stop(SIGTERM);
  EXPECT_THAT(refusal(agent.state, spare), HasSubstr("were made with workerCgroup"));
  agent.start();
  EXPECT_EQ(agent.show(sandbox.name()).worker_pid, sandbox.status.worker_pid);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
}

TEST(ControlSocket, SpeaksHttpToRootAlone) {
  const Agent agent;
  const fs::path socket = agent.state / "agent.sock";
  const Words curl{"curl", "-sS", "-w", "%{http_code}", "--unix-socket", socket};
  const Cgroup cgroup = bed().make_cgroup();
  const std::string body = fmt::format(
      R"({{"cgroup": "{}", "name": "a@b", "policy": "{{apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: {{name: p}}, spec: {{}}}}"}})",
      cgroup.path().native());
  for (const auto& [words, expected] : std::vector<std::pair<Words, std::string>>{
           {{"http://agent/v1/sandboxes", "-d", body}, "\"state\":\"serving\".*201"},
           {{"http://agent/v1/sandboxes/a%40b", "-X", "PATCH", "-d", R"({"polcy": ""})"},
            "unknown field.*polcy.*400"},
           {{"http://agent/v1/sandboxes", "-d", "{"}, "not JSON.*400"},
           {{"http://agent/v1/sandboxes", "-H", "Content-Length: 99999999999", "-d", ""}, "too large.*400"},
           {{"http://agent/v1/status", "-X", "PUT"}, "405"},
           {{"http://agent/v2"}, "404"},
           {{"http://agent/v1/sandboxes/a@b", "-X", "DELETE"}, "\"state\":\"gone\".*200"}}) {
    EXPECT_THAT(execute({curl + words}).out, testing::ContainsRegex(expected));
  }
  const Words as_user = as_nobody() + curl + Words{"http://agent/v1/status"};
  EXPECT_EQ(execute({as_user}).status, 7);
  ::chmod(socket.c_str(), 0666);
  EXPECT_THAT(execute({as_user}).out, Not(HasSubstr("healthy")));
  EXPECT_THAT(execute({curl + Words{"http://agent/v1/status"}}).out, HasSubstr("healthy"));
}

TEST(Settings, TheFileSetsTheNodeUpAndSecretsStayOnARootOnlyTmpfs) {
  // /var/tmp stands for a machine whose /run is on a disk.
  std::string state = "/var/tmp/postern-test-XXXXXX";
  ASSERT_NE(::mkdtemp(state.data()), nullptr);
  ::chmod(state.c_str(), 0755);
  const fs::path file = bed().write(fmt::format(
      "\xef\xbb\xbfnodeName: node-7\r\nstateDirectory: {}\r\nworkerCgroup: {}\r\naudit: "
      "log.jsonl\r\nresolver: \"{}\"\r\nupstreamCa: [{}]\r\n"
      "allowAddresses: [10.99.0.0/24]\r\nsyntheticRange: 100.80.0.0/16\r\nlimits: {{names: \"12\"}}\r\n",
      state, bed().make_cgroup().path().native(), origins().resolver.endpoint().text(),
      origins().authority_file.native()));
  Process agent({{bed().postern, "agent", "--settings", file}});
  agent.await_output("serving at");
  Enrolled sandbox{bed().make_cgroup()};
  Fields added = flatten(
      execute({{bed().postern, "sandbox", "add", "--settings", file, "--json", "--cgroup",
                sandbox.cgroup.path(), "--policy", bed().write(web_policy()), "--secret", "key=env:KEY"},
               {"KEY=sk-real-kept"}})
          .out);
  sandbox.status.trust_directory = added["trustDirectory"];
  EXPECT_EQ(added["limits.names"], "12");
  EXPECT_THAT(look_up(sandbox.cgroup, "api.test").address.value().text(), testing::StartsWith("100.80."));
  EXPECT_EQ(sandbox.key_seen(), "sk-real-kept");
  await_record(file.parent_path() / "log.jsonl", {{"node", "node-7"}, {"layer", "http"}});

  const Words search{"grep", "-rlsE", "-D", "skip", "--exclude-dir=bpf", "sk-real-kept|PRIVATE KEY", state};
  const std::string holders = execute({search}).out;
  EXPECT_THAT(holders, Not(IsEmpty()));
  for (const std::string_view holder : split(holders, "\n"))
    EXPECT_TRUE(is_on(holder, FileSystem::tmpfs)) << holder;
  EXPECT_EQ(execute({as_nobody() + search}).out, "");

  execute({{bed().postern, "sandbox", "remove", "--settings", file, added["name"]}});
  agent.signal(SIGTERM);
  EXPECT_EQ(agent.wait().status, 0);
  remove_tree(state);
}

}  // namespace
}  // namespace postern::test
