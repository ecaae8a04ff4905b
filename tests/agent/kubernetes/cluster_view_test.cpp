// What the agent learns of a cluster's ranges and a pod's claims, from old and failing API servers too.
#include "agent/kubernetes/api/cluster_view.hpp"

#include "tests/agent/kubernetes/fake_api.hpp"

namespace postern::kubernetes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string described(std::string_view name, std::string_view fields) {
  return fmt::format(R"({{"metadata":{{"name":"{}","resourceVersion":"11"}},{}}})", name, fields);
}

std::string node_with(std::string_view name, std::string_view range) {
  return described(name, fmt::format(R"("spec":{{"podCIDRs":["{}"]}})", range));
}

std::string spelt(const std::vector<Cidr>& ranges) {
  std::string text;
  for (const Cidr& range : ranges) text += (text.empty() ? "" : " ") + range.text();
  return text;
}

class View : public FakeApi {
 protected:
  void watch_with(std::string_view settings = "") {
    come_up();
    watch.emplace(
        loop, server,
        parse_agent_settings(fmt::format("nodeName: here\nkubernetes: {{{}}}", settings), "agent.yaml",
                             "/etc"),
        view, [](const std::string&) {},
        [this](const std::vector<Cidr>& ranges) { told.push_back(spelt(ranges)); });
  }

  // The requests of the other watches wait for their turn.
  Call call_for(std::string_view start) {
    for (std::size_t i = 0;; ++i) {
      if (i == waiting.size()) waiting.push_back(next_call());
      if (waiting[i].request.target.starts_with(start)) return std::exchange(waiting[i], {});
    }
  }

  void run_until(const std::function<bool()>& done) {
    Timer timer(loop);
    for (int waited = 0; !done(); ++waited) {
      if (waited == kTimeoutMs) throw Error("the view never came to be as expected");
      timer.start(std::chrono::milliseconds(1), [this] { loop.stop(); });
      loop.run();
    }
  }

  EventLoop loop;
  ClusterView view;
  std::vector<std::string> told;
  std::vector<Call> waiting;
  std::optional<ClusterWatch> watch;
};

TEST_F(View, RangesAreToldOnlyWholeAndOnlyWhenTheyChange) {
  watch_with();
  call_for(kAllServiceCidrs)
      .answer(200, list("10", described("a", R"("spec":{"cidrs":["34.118.224.0/20"]})")));
  call_for(kAllNodes).answer(200, list("10", node_with("gone", "11.0.9.0/24"), "more"));
  call_for(kAllNodes).answer(403, R"({"message":"nodes is forbidden"})");
  run_until([&] { return view.services.listed && view.nodes.trouble.find("403") != std::string::npos; });
  EXPECT_THAT(view.why_ranges_unknown(), HasSubstr("nodes is forbidden"));
  EXPECT_THAT(told, ElementsAre());

  call_for(kAllNodes).answer(200, list("10", node_with("one", "11.0.1.0/24"), "more"));
  call_for(kAllNodes).answer(200, list("10", node_with("two", "11.0.2.0/24")));
  const Call changes = call_for(kAllNodes);
  changes.open_stream();
  changes.send(change("MODIFIED", node_with("one", "11.0.1.0/24")) +
               change("DELETED", node_with("two", "11.0.2.0/24")));
  run_until([&] { return view.nodes.objects.size() == 1; });
  EXPECT_THAT(told, ElementsAre("11.0.1.0/24 11.0.2.0/24 34.118.224.0/20", "11.0.1.0/24 34.118.224.0/20"));
  EXPECT_EQ(view.why_ranges_unknown(), "");
}

TEST_F(View, ServicesStandInWhereThereAreNoServiceCidrs) {
  watch_with("watchNodes: false");
  call_for("/api/v1/nodes?fieldSelector=metadata%2Ename%3Dhere&").answer(200, list("10", ""));
  // Only a server that has no such kind says 404.
  call_for(kAllServiceCidrs).answer(403, "");
  call_for(kAllServiceCidrs).answer(404, "404 page not found");
  const Call services = call_for(kAllServices);
  run_until([&] { return view.nodes.listed; });
  EXPECT_THAT(view.why_ranges_unknown(), HasSubstr("Services"));
  services.answer(
      200, list("10", described("a", R"("spec":{"clusterIPs":["34.118.230.7","2600:2d00:0:4::9"]})") + "," +
                          described("b", R"("spec":{"clusterIPs":["None"]})")));
  run_until([&] { return view.services.listed; });
  EXPECT_THAT(told, ElementsAre("34.118.230.0/24 2600:2d00:0:4::/64"));
}

TEST_F(View, APodIsKnownOnlyWithItsClaims) {
  watch_with();
  const std::string pods = list("10", R"({"metadata":{"namespace":"s","name":"p"},"spec":{
      "volumes":[{"csi":{"driver":"postern.dev"}}],"resourceClaims":[{"name":"a","resourceClaimName":"c"}]}},
      {"metadata":{"name":"ordinary"},"spec":{"resourceClaims":[{"name":"a","resourceClaimName":"c"}]}})");
  const auto claim = [&](std::string_view version) {
    return call_for(fmt::format("/apis/resource.k8s.io/{}/namespaces/s/resourceclaims/c", version));
  };
  call_for("/api/v1/pods").answer(200, pods);
  claim("v1").answer(503, "busy");
  run_until([&] { return view.pods.trouble.find("busy") != std::string::npos; });
  EXPECT_FALSE(view.pods.listed);

  call_for("/api/v1/pods").answer(200, pods);
  claim("v1").answer(404, "");
  claim("v1beta2").answer(404, "");
  claim("v1beta1").answer(200, R"({"spec":{"devices":{"requests":[{"deviceClassName":"rdma"}]}}})");
  run_until([&] { return view.pods.listed; });
  EXPECT_THAT(view.pods.find("s", "p")->claims.at(0).classes, testing::Optional(ElementsAre("rdma")));
}

TEST_F(View, APodThatKeepsChangingCostsNoMoreLookups) {
  watch_with();
  const auto pod = [](std::string_view phase) {
    return described(
        "p",
        fmt::format(
            R"("status":{{"phase":"{}"}},"spec":{{"volumes":[{{"csi":{{"driver":"postern.dev"}}}}],)"
            R"("resourceClaims":[{{"resourceClaimName":"a"}},{{"resourceClaimName":"b"}},{{"resourceClaimName":"c"}}]}})",
            phase));
  };
  call_for("/api/v1/pods").answer(200, list("10", pod("Pending")));
  call_for("/apis/resource.k8s.io").answer(200, "{}");
  for (int version = 0; version < 3; ++version) call_for("/apis/resource.k8s.io").answer(404, "");
  // No further lookup is answered, so one would hold the change up.
  const Call changes = call_for("/api/v1/pods");
  changes.open_stream();
  changes.send(change("MODIFIED", pod("Running")));
  run_until([&] { return view.pods.listed && view.pods.find("", "p")->phase == "Running"; });
  EXPECT_TRUE(view.pods.find("", "p")->claims.front().classes);
  EXPECT_FALSE(view.pods.find("", "p")->claims.back().classes);
}

TEST(NodeRanges, HoldItsPodsAndItsInternalAddressesWithTheirIpv6Subnet) {
  EXPECT_EQ(spelt(read_ranges(described("a", R"("spec":{"podCIDRs":["11.0.1.1/24","2600:1900:0:1:0:2::/112"]},
      "status":{"addresses":[{"type":"InternalIP","address":"11.1.0.5"},{"type":"Hostname","address":"a"},
      {"type":"InternalIP","address":"2600:1f14:0:7::5"},{"type":"ExternalIP","address":"11.2.0.5"}]})"))
                      .ranges),
            "11.0.1.0/24 2600:1900:0:1::/64 11.1.0.5/32 2600:1f14:0:7::/64");
}

}  // namespace
}  // namespace postern::kubernetes
