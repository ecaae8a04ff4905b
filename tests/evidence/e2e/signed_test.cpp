// Signed logs and run records, from real runs.
#include <csignal>

#include "agent/core/files/audit_file.hpp"
#include "agent/manager/audit/signatures.hpp"
#include "common/base64.hpp"
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

fs::path only_run_record(const fs::path& folder) {
  Words names = list_directory(folder);
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".dsse.json"); });
  EXPECT_EQ(names.size(), 1);
  return folder / names.at(0);
}

Fields statement_in(const fs::path& run_record) {
  return flatten(from_base64(flatten(read_file(run_record))["payload"]).value());
}

TEST(RunRecord, IsVerifiedByCosignAndPinsTheLogsEnd) {
  const KeyPair keys("EC -pkeyopt ec_paramgen_curve:P-256");
  fs::permissions(keys.secret, fs::perms::others_read, fs::perm_options::add);
  EXPECT_THAT(execute({as_nobody() + Words{"cat", keys.secret}}).out, HasSubstr("PRIVATE KEY"));
  const Call call{.flags = {"--signing-key", keys.secret}};
  const Result result = call.script(
      fmt::format("curl -s -d 12345 https://api.test/ https://nowhere.test/; cat {}", keys.secret.native()));
  EXPECT_THAT(result.out, Not(HasSubstr("PRIVATE KEY")));
  const fs::path record = only_run_record(runs_beside(call.audit));
  Fields statement = statement_in(record);
  const std::string digest = statement["subject.0.digest.sha256"];
  EXPECT_EQ("sha256:" + digest, await_record(call.audit, {{"action", "start"}})["policy.digest"]);
  const std::string log = read_file(call.audit);
  const std::size_t policy = log.find(R"("resolvedPolicy":)") + 17;
  EXPECT_EQ(Digest::of(log.substr(policy, log.find(R"(,"chain":)", policy) - policy)).text(), digest);
  for (const auto& [field, value] :
       Fields{{"destinations.0.host", "api.test"},
              {"destinations.0.credentials.0", "model"},
              {"totals.bytesOut", await_record(call.audit, {{"method", "POST"}}).at("bytesOut")},
              {"denials.0.host", "nowhere.test"},
              {"credentials.0.name", "model"}}) {
    EXPECT_EQ(statement["predicate." + field], value) << field;
  }
  expect_schema_holds(call.audit);

  const Words verify{"audit", "verify", "--key", keys.known, "--run-record", record};
  EXPECT_EQ(postern_says(verify + Words{"--strict", call.audit}).status, 0);
  const std::string cut = bed().write(log.substr(0, log.rfind('\n', log.find("nowhere.test")) + 1));
  EXPECT_EQ(postern_says({"audit", "verify", "--key", keys.known, cut}).status, 0);
  EXPECT_THAT(postern_says(verify + Words{cut}).out, HasSubstr("NOT INTACT"));

  if (outside_tool("cosign").empty()) GTEST_SKIP() << "micromamba is needed to fetch cosign";
  const auto cosign = [&](const fs::path& key, const fs::path& envelope) {
    return execute({{outside_tool("cosign"), "verify-blob-attestation", "--key", key, "--signature", envelope,
                     "--insecure-ignore-tlog", "--type", "https://postern.dev/run/v1", "--digestAlg",
                     "sha256", "--digest", digest},
                    {"HOME=" + bed().make_folder().native()}});
  };
  const Result verified = cosign(keys.known, record);
  EXPECT_EQ(verified.status, 0) << verified;
  EXPECT_NE(cosign(KeyPair("EC -pkeyopt ec_paramgen_curve:P-256").known, record).status, 0);
  std::string envelope = read_file(record);
  const std::string payload = flatten(envelope)["payload"];
  std::string forged = from_base64(payload).value();
  forged.replace(forged.find("nowhere"), 7, "nothing");
  EXPECT_NE(cosign(keys.known,
                   bed().write(envelope.replace(envelope.find(payload), payload.size(), to_base64(forged))))
                .status,
            0);
}

TEST(RunRecord, OfAnAgentCoversAKillAndItsLogStaysOneChain) {
  const KeyPair keys;
  Agent agent({"--signing-key", keys.secret});
  const Enrolled sandbox = agent.add_web(kWebKey);
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  await_record(agent.audit, {{"layer", "http"}});
  agent.status();
  std::string output = agent.stop(SIGKILL).out;
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  agent.start();
  agent.update(sandbox.name(), {.policy = web_policy(echo_rule())});
  agent.remove(sandbox.name());
  output += agent.stop(SIGTERM).out;

  Fields statement = statement_in(only_run_record(runs_beside(agent.audit)));
  EXPECT_EQ(statement["predicate.destinations.0.count"], "2");
  EXPECT_EQ(statement["predicate.policies.1.digest"],
            await_record(agent.audit, {{"action", "update"}})["policy.digest"]);
  const Result verified =
      postern_says({"audit", "verify", "--strict", "--json", "--key", keys.known, agent.audit, "-"}, output);
  EXPECT_EQ(verified.status, 0) << verified;
  EXPECT_EQ(flatten(verified.out)["chains"], "1");
  EXPECT_EQ(postern_says({"audit", "verify", "--key", KeyPair().known, agent.audit}).status, 1);
}

TEST(RunRecord, CountsAKilledWorkerAsAnIncident) {
  const KeyPair keys;
  for (const bool is_killed : {false, true}) {
    const Agent agent({"--signing-key", keys.secret});
    const Enrolled sandbox = agent.add_web(kWebKey);
    if (is_killed) {
      ::kill(sandbox.status.worker_pid.value(), SIGKILL);
      await_record(agent.audit, {{"action", "worker-restart"}});
    }
    EXPECT_EQ(sandbox.key_seen(), kWebKey);
    agent.remove(sandbox.name());
    EXPECT_EQ(statement_in(only_run_record(runs_beside(agent.audit)))["predicate.incidents.worker-restart"],
              is_killed ? "1" : "");
  }
}

}  // namespace
}  // namespace postern::test
