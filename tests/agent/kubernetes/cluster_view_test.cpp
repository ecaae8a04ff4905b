// What the agent learns of a cluster's ranges and a pod's claims, from old and failing API servers too.
#include "agent/manager/pods/cluster_view.hpp"

#include "agent/kubernetes/csi/service.hpp"
#include "agent/kubernetes/watch/policy_shares.hpp"
#include "agent/kubernetes/watch/watch.hpp"
#include "agent/kubernetes/watch/watch_front.hpp"
#include "common/host/unix_socket.hpp"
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
  // The real watch front, and a manager that only keeps the view.
  void watch_with(bool watch_nodes = true) {
    come_up();
    auto [ours, theirs] = socket_pair(SOCK_STREAM);
    cluster = {.node = "here", .api_server = server.url, .watch_nodes = watch_nodes};
    manager.emplace(
        loop, std::move(ours), Channel::Bounds{1U << 20U},
        AsyncChannel::Handlers{[this](const Message& message) { answer(message.body.reveal()); }, {}});
    start(watch_cluster(link.emplace(loop, std::move(theirs), [] {})));
  }

  void answer(std::string_view text) {
    const std::scoped_lock lock(mutex);
    const std::vector<std::string_view> head = split(text.substr(0, text.find('\n')), " ");
    const std::string_view body = text.substr(text.find('\n'));
    std::string reply = "{}";
    if (head[1] == request::TakeEvent::kName || head[1] == request::AwaitEnd::kName) return;
    if (head[1] == request::GetClusterSettings::kName) reply = encode_json(cluster);
    if (head[1] == request::ChangePods::kName) view.pods.apply(decode_json<request::ChangePods>(body));
    if (head[1] == request::SetRanges::kName) {
      told.push_back(spelt(decode_json<request::SetRanges>(body).ranges));
      view.knows_ranges = true;
    }
    if (head[1] == request::ReportWatch::kName) {
      const auto report = decode_json<request::ReportWatch>(body);
      view.troubles.at(report.resource) = report.trouble;
    }
    manager->send(MessageType::done, Secret(fmt::format("{}\n{}", head[0], reply)));
  }

  // The requests of the other watches wait for their turn.
  Call call_for(std::string_view start) {
    for (std::size_t i = 0;; ++i) {
      if (i == waiting.size()) waiting.push_back(next_call());
      if (waiting[i].request.target.starts_with(start)) return std::exchange(waiting[i], {});
    }
  }

  void run_until(const std::function<bool()>& done) {
    for (int waited = 0; waited < kTimeoutMs; ++waited) {
      if (const std::scoped_lock lock(mutex); done()) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    throw Error("the view never came to be as expected");
  }

  bool has_trouble(const std::string& resource, std::string_view text) const {
    return view.troubles.at(resource).find(text) != std::string::npos;
  }

  request::ClusterSettings cluster;
  std::optional<AsyncChannel> manager;
  std::optional<ManagerLink> link;
  ClusterView view;
  std::vector<std::string> told;
  std::vector<Call> waiting;
};

TEST_F(View, RangesAreToldOnlyWholeAndOnlyWhenTheyChange) {
  watch_with();
  call_for(kAllServiceCidrs)
      .answer(200, list("10", described("a", R"("spec":{"cidrs":["34.118.224.0/20"]})")));
  call_for(kAllNodes).answer(200, list("10", node_with("gone", "11.0.9.0/24"), "more"));
  call_for(kAllNodes).answer(403, R"({"message":"nodes is forbidden"})");
  const Call services = call_for(kAllServiceCidrs);
  services.open_stream();
  run_until([&] { return view.troubles.at("servicecidrs").empty() && has_trouble("nodes", "403"); });
  EXPECT_THAT(view.why_ranges_unknown(), HasSubstr("nodes is forbidden"));
  EXPECT_THAT(told, ElementsAre());

  call_for(kAllNodes).answer(200, list("10", node_with("one", "11.0.1.0/24"), "more"));
  call_for(kAllNodes).answer(200, list("10", node_with("two", "11.0.2.0/24")));
  const Call changes = call_for(kAllNodes);
  changes.open_stream();
  changes.send(change("MODIFIED", node_with("one", "11.0.1.0/24")) +
               change("DELETED", node_with("two", "11.0.2.0/24")));
  run_until([&] { return told.size() == 2; });
  EXPECT_THAT(told, ElementsAre("11.0.1.0/24 11.0.2.0/24 34.118.224.0/20", "11.0.1.0/24 34.118.224.0/20"));
  EXPECT_EQ(view.why_ranges_unknown(), "");
}

TEST_F(View, ServicesStandInWhereThereAreNoServiceCidrs) {
  watch_with(false);
  call_for("/api/v1/nodes?fieldSelector=metadata%2Ename%3Dhere&").answer(200, list("10", ""));
  // Only a server that has no such kind says 404.
  call_for(kAllServiceCidrs).answer(403, "");
  call_for(kAllServiceCidrs).answer(404, "404 page not found");
  const Call services = call_for(kAllServices);
  const Call nodes = call_for("/api/v1/nodes");
  nodes.open_stream();
  run_until([&] { return view.troubles.at("nodes").empty(); });
  EXPECT_THAT(view.why_ranges_unknown(), HasSubstr("Services"));
  services.answer(
      200, list("10", described("a", R"("spec":{"clusterIPs":["34.118.230.7","2600:2d00:0:4::9"]})") + "," +
                          described("b", R"("spec":{"clusterIPs":["None"]})")));
  run_until([&] { return view.knows_ranges; });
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
  run_until([&] { return has_trouble("pods", "busy"); });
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

TEST(ViewChanges, AListReplacesTheCollectionOnlyAtItsEnd) {
  Collection<Identity> names;
  EXPECT_THAT(names.apply({.put = {{"a", "old"}}}), ElementsAre("a"));
  EXPECT_THAT(names.apply({.put = {{"b", "half"}}, .begins_list = true}), ElementsAre());
  EXPECT_THAT(names.apply({.put = {{"b", "new"}}, .begins_list = true}), ElementsAre());
  EXPECT_FALSE(names.listed || names.find("b", "new") != nullptr);
  EXPECT_NE(names.find("a", "old"), nullptr);
  EXPECT_THAT(names.apply({.ends_list = true}), ElementsAre(""));
  EXPECT_TRUE(names.listed);
  EXPECT_THAT(names.objects, ElementsAre(testing::Key(testing::Pair("b", "new"))));
}

TEST(ViewChanges, ANameThatCouldLeaveAFolderOrALineIsRefused) {
  Collection<Identity> names;
  for (const Identity& id :
       std::vector<Identity>{{"a", ".."}, {"a/b", "c"}, {"a", "b", "../x"}, {"a", "b\"\n"}, {"a", ""}})
    EXPECT_THAT(error_of([&] { names.apply({.put = {{"a", "fine"}, id}}); }), HasSubstr("is not the name"));
  EXPECT_THAT(names.objects, ElementsAre());
  EXPECT_THAT(names.apply({.put = {{"a", "b.c-1", "0f-2"}}}), ElementsAre("a"));
}

TEST(PolicyShares, ANamespaceKeepsOnlyWhatFitsAndGetsRoomBack) {
  PolicyShares shares;
  const auto keeps = [&](const Identity& id, std::size_t mib, Changes<PolicyObject> changes = {}) {
    changes.put = {{id, std::string(mib << 20U, 'x')}};
    shares.apply(changes);
    return changes.put[0].text.size() == mib << 20U;
  };
  EXPECT_TRUE(keeps({"a", "one"}, 10));
  EXPECT_TRUE(keeps({"a", "one"}, 10));
  EXPECT_FALSE(keeps({"a", "two"}, 7));
  EXPECT_TRUE(keeps({"a", "two"}, 6));
  EXPECT_TRUE(keeps({"b", "one"}, 16));
  EXPECT_FALSE(keeps({"a", "three"}, 1));
  EXPECT_TRUE(keeps({"a", "three"}, 10, {.erased = {{"a", "one"}}}));
  EXPECT_TRUE(keeps({"a", "four"}, 16, {.begins_list = true}));
}

TEST(VolumeFolders, OnlyAnInlineVolumesIsTaken) {
  EXPECT_EQ(volume_at("/k/pods/u/volumes/kubernetes.io~csi/v/mount", "/k"), (VolumeId{"u", "v"}));
  for (const char* target :
       {"/etc", "/k/pods/u/volumes/kubernetes.io~csi/../mount", "/k/pods/u/volumes/other/v/mount"})
    EXPECT_THAT(error_of([&] { volume_at(target, "/k"); }), HasSubstr("is not a volume's folder"));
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
