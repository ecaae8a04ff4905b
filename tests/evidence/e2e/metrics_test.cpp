// The metrics, alerts and dashboard, under a real Prometheus.
#include "tests/evidence/e2e/evidence.hpp"

namespace postern::test {
namespace {

constexpr const char* kMonitoring = POSTERN_SOURCE_DIR "/deploy/daemonset/chart/monitoring/";

Fields ask_prometheus(const std::string& query) {
  const Result reply =
      execute({{"curl", "-s", "--data-urlencode", "query=" + query, "http://127.0.0.1:19090/api/v1/query"}});
  return reply.out.starts_with('{') ? flatten(reply.out) : Fields();
}

TEST(Metrics, PassPromtoolAreScrapedAndRaiseAnAlert) {
  const Agent agent({"--metrics", "127.0.0.1:19464"});
  const std::string alerts = std::string(kMonitoring) + "alerts.yaml";
  const fs::path settings = bed().write(fmt::format(
      "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{}]\n"
      "scrape_configs: [{{job_name: postern, static_configs: [{{targets: ['127.0.0.1:19464']}}]}}]",
      alerts));
  const Process prometheus({{"prometheus", "--config.file", settings, "--storage.tsdb.path",
                             bed().make_folder(), "--web.listen-address", "127.0.0.1:19090"}});
  const Enrolled sandbox = agent.add_web(kWebKey);
  const Enrolled learner = agent.add({.policy = policy_with("mode: learn")});
  EXPECT_EQ(sandbox.key_seen(), kWebKey);
  for (int name = 0; name < 30; ++name) look_up(sandbox.cgroup, fmt::format("secret{}.example", name));
  await("a scrape", [] {
    return ask_prometheus(R"(postern_denials_total{reason="host-not-allowed"})")["data.result.0.value.1"] ==
           "30";
  });
  await("the alert", [] {
    return ask_prometheus(R"(ALERTS{alertname="PosternLearnMode"})").contains("data.result.0.value.1");
  });

  const std::string text = shell("curl -fsS http://127.0.0.1:19464/metrics");
  EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("example"), HasSubstr("api.test"),
                                       HasSubstr('"' + sandbox.name() + '"'))));
  const Result linted = execute({.words = {"promtool", "check", "metrics"}, .input = text});
  EXPECT_EQ(linted.status, 0) << linted;
  const Result tested =
      execute({{"promtool", "test", "rules", POSTERN_SOURCE_DIR "/tests/evidence/e2e/alert_cases.yaml"}});
  EXPECT_EQ(tested.status, 0) << tested;

  // Only an agent on Kubernetes has the metrics of coverage, and this one has had no failure to count.
  int queries = 0;
  for (auto [field, query] : flatten(read_file(std::string(kMonitoring) + "dashboard.json"))) {
    if (!field.ends_with(".expr")) continue;
    for (const auto& [variable, value] :
         Fields{{"$__rate_interval", "1m"}, {"$__range", "1h"}, {"$instance", ".*"}}) {
      while (query.find(variable) != std::string::npos)
        query.replace(query.find(variable), variable.size(), value);
    }
    const bool has_series =
        query.find("coverage") == std::string::npos && query.find("failures") == std::string::npos;
    await(query, [&] {
      return ask_prometheus(query).contains(has_series ? "data.result.0.value.1" : "data.resultType");
    });
    ++queries;
  }
  EXPECT_GT(queries, 8);
}

}  // namespace
}  // namespace postern::test
