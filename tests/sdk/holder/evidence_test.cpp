// What a pod's holder says of the records that it found in its node's log.
#include <gmock/gmock.h>

#include "sdk/backends/kubernetes/sandbox_pod.hpp"

namespace postern::harness {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string log_line(std::string_view layer, std::string_view action, std::string_view more = "") {
  return fmt::format(R"({{"sandbox":{{"uid":"u1"}},"layer":"{}","action":"{}"{}}})", layer, action, more) +
         "\n";
}

struct NodeEvidence : testing::Test {
  static std::string problem_in(const std::string& log) {
    EvidenceCollector collector("u1");
    collector.take(log);
    return evidence_from_node(collector, "n1").problem;
  }

  const std::string start = log_line("lifecycle", "start");
  const std::string mint = log_line("credential", "mint", R"(,"lease":"k")");
  const std::string revoke = log_line("credential", "revoke", R"(,"lease":"k")");
  const std::string run_record = log_line("lifecycle", "run-record", R"(,"envelope":{})");
};

TEST_F(NodeEvidence, NamesOnlyWhatIsMissing) {
  EXPECT_EQ(problem_in(start + mint + revoke + run_record), "");
  EXPECT_THAT(problem_in(start + mint + run_record), HasSubstr("not yet revoked"));
  EXPECT_THAT(problem_in(run_record), testing::StartsWith("the first audit records are missing"));
  EXPECT_EQ(problem_in(start), "the log of the node n1 has no run record");
}

TEST_F(NodeEvidence, KeepsTheWarningOfSizeBesideTheOthers) {
  const std::string line = log_line("http", "inspect", R"(,"path":")" + std::string(1U << 20U, 'x') + '"');
  std::string flood;
  while (flood.size() <= kMaxAuditBytes) flood += line;
  const std::string warning = "only the first 64 MiB of audit records are returned";
  EXPECT_EQ(problem_in(start + flood + run_record), warning);
  EXPECT_EQ(problem_in(start + flood), warning + "; the log of the node n1 has no run record");
  EXPECT_THAT(problem_in(mint + flood + run_record),
              AllOf(HasSubstr(warning), HasSubstr("not yet revoked"), HasSubstr("records are missing")));
}

}  // namespace
}  // namespace postern::harness
