// Which denials become Events.
#include "agent/manager/pods/denials.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

FlowEvent lookup_of(std::string_view host) {
  return {.layer = Layer::dns, .action = Action::resolve, .reason = Reason::host_not_allowed, .host = host};
}

TEST(DenialEvents, AreFewHoweverManyDenialsThereAre) {
  Denials denials;
  const Denials::Clock::time_point start{1h};
  int raised = 0;
  for (int count = 0; count < 1000; ++count)
    raised += denials.consider(lookup_of(fmt::format("h{}.test", count)), "space", start) ? 1 : 0;
  EXPECT_EQ(raised, 10);
  EXPECT_EQ(denials.consider(lookup_of("h0.test"), "space", start + 30s), std::nullopt);
  EXPECT_THAT(denials.consider(lookup_of("new.test"), "space", start + 30s).value_or(""),
              AllOf(HasSubstr("new.test (host-not-allowed)"), HasSubstr("991 more")));
  EXPECT_EQ(denials.consider({.verdict = Verdict::allow}, "space", start + 1h), std::nullopt);
  EXPECT_EQ(denials.consider({.reason = Reason::denied_quietly}, "space", start + 1h), std::nullopt);
}

TEST(DenialEvents, LeaveOutTheSearchListsTries) {
  Denials denials;
  std::vector<std::string> raised;
  for (const char* host :
       {"a.test.space.svc.cluster.local", "a.test.svc.cluster.local", "a.test.cluster.local", "a.test",
        "db.space.svc.cluster.local", "db.svc.cluster.local"}) {
    if (denials.consider(lookup_of(host), "space", Denials::Clock::time_point{1h})) raised.emplace_back(host);
  }
  EXPECT_THAT(raised, ElementsAre("a.test", "db.space.svc.cluster.local"));
}

}  // namespace
}  // namespace postern::kubernetes
