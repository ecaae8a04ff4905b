// The example policies themselves: each is free of warnings, and guards every model API that it reaches.
#include "common/policy/loader/warnings.hpp"
#include "common/policy/requests/matcher.hpp"
#include "tests/common/policy/policy_text.hpp"

namespace postern {
namespace {

const std::filesystem::path kSource = POSTERN_SOURCE_DIR;

Policy load_example(const std::filesystem::path& file) {
  const std::string text = read_policy_text(file);
  Parameters values;
  for (const ParameterSummary& parameter : summarize_policy(text, file.native(), {}).parameters) {
    if (parameter.required) values[parameter.name] = parameter.name == "repository" ? "acme/app" : "a.test";
  }
  return load_policy(text, file.native(), values);
}

TEST(ExamplePolicies, HaveNoWarningAndGuardEveryModelCall) {
  std::vector<std::filesystem::path> files{kSource / "deploy/daemonset/agent-sandbox/policy.yaml"};
  for (const auto& entry : std::filesystem::directory_iterator(kSource / "examples")) {
    if (entry.path().extension() == ".yaml") files.push_back(entry);
  }
  int guarded = 0;
  for (const std::filesystem::path& file : files) {
    const Matcher matcher(load_example(file), {});
    for (const PolicyWarning& warning : find_risks(matcher.policy()))
      ADD_FAILURE() << file << warning.message;
    for (const PolicyWarning& warning : find_shadowed_rules(matcher.policy()))
      ADD_FAILURE() << file << warning.message;
    for (const auto& [host, path] :
         Cases{{"api.anthropic.com", "/v1/messages"}, {"api.openai.com", "/v1/responses"}}) {
      const RequestDecision decision = matcher.judge_request(host, 443, "POST", path);
      if (!decision.allowed()) continue;
      EXPECT_TRUE(decision.rule->llm) << file;
      ++guarded;
    }
  }
  EXPECT_GE(guarded, 5);
}

TEST(ExamplePolicies, OneRepositoryReadsItsCodeAndIssuesButNoSecret) {
  const std::string text = read_policy_text(kSource / "examples/one-repository.yaml");
  const Matcher matcher(load_policy(text, "p.yaml", {{"repository", "acme/app"}, {"id", "42"}}), {});
  const auto reads = [&](const std::string& path) {
    return matcher.judge_request("api.github.com", 443, "GET", path).allowed();
  };
  for (const char* path :
       {"", "/issues", "/pulls/1/files", "/contents/a/b.c", "/git/trees/main", "/actions/runs/1/jobs"}) {
    for (const std::string own : {"/repos/acme/app", "/repositories/42"})
      EXPECT_TRUE(reads(own + path)) << own << path;
    for (const std::string other : {"/repos/acme/app2", "/repositories/421"})
      EXPECT_FALSE(reads(other + path)) << path;
  }
  for (const char* path :
       {"/secret-scanning/alerts", "/secret-scanning/alerts/1/locations", "/actions/runs/1/logs",
        "/actions/runs/1%2Flogs", "/actions/runs/1/attempts/1/logs", "/actions/jobs/1/logs",
        "/actions/jobs/1/steps/1/logs", "/actions/variables", "/actions/organization-variables",
        "/actions/artifacts/1/zip", "/actions/runners/downloads", "/agents/variables",
        "/environments/prod/variables", "/hooks/1/deliveries", "/keys", "/deployments",
        "/security-advisories", "/copilot/cloud-agent/configuration", "/contents/../hooks"}) {
    for (const std::string own : {"/repos/acme/app", "/repositories/42"})
      EXPECT_FALSE(reads(own + path)) << own << path;
  }
}

}  // namespace
}  // namespace postern
