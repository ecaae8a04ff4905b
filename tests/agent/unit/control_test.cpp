// The daemon's settings, and the HTTP of its socket.
#include <gmock/gmock.h>

#include "agent/control/agent_settings.hpp"
#include "agent/control/http.hpp"
#include "common/error.hpp"
#include "common/url/url.hpp"

namespace postern {
namespace {

using testing::HasSubstr;

TEST(AgentSettings, NameTheLineAndTheMend) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"audit: a\nresolvers: []", "agent.yaml:2:1"},
           {"limits: {conections: 1}", "did you mean \"connections\""},
           {"limits: {names: 0}", "from 1 to"},
           {"allowAddresses: [10.0.0.1/8]", "no bit set past"},
           {"acceptRisks: everything", "there are: privileged"},
           {"upstreamCa: absent.pem", "/etc/absent.pem"},
           {"syntheticRange: 8.8.0.0/16", "private or reserved"}}) {
    EXPECT_THAT([&] { parse_agent_settings(text, "agent.yaml", "/etc"); },
                testing::ThrowsMessage<Error>(HasSubstr(message)));
  }
  EXPECT_EQ(parse_agent_settings("# nothing\n", "agent.yaml", "/etc").node.state_directory,
            kDefaultStateDirectory);
}

TEST(ControlHttp, ARequestIsReadAtEverySplit) {
  const std::string bytes = format_request({"PATCH", "/v1/sandboxes/" + percent_encode("a b/c"), "{}"});
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    RequestReader reader;
    EXPECT_FALSE(reader.feed(bytes.substr(0, cut)));
    const ControlRequest request = reader.feed(bytes.substr(cut)).value();
    EXPECT_EQ(percent_decode(request.target), "/v1/sandboxes/a b/c");
    EXPECT_EQ(request.body, "{}");
  }
}

}  // namespace
}  // namespace postern
