#include "agent/kubernetes/watch/watch_front.hpp"

#include <spdlog/spdlog.h>

#include "agent/kubernetes/watch/claims.hpp"
#include "agent/kubernetes/watch/events.hpp"
#include "agent/kubernetes/watch/policy_shares.hpp"
#include "agent/kubernetes/watch/watch.hpp"
#include "common/url/url.hpp"

namespace postern::kubernetes {
namespace {

Async<kube::Credentials> fetch_credentials(ManagerLink& manager) {
  Account account = co_await manager.ask(request::GetAccount());
  co_return kube::Credentials{std::move(account.authorities), std::move(account.token)};
}

class WatchFront {
 public:
  WatchFront(ManagerLink& manager, request::ClusterSettings settings)
      : manager_(manager),
        settings_(std::move(settings)),
        server_{settings_.api_server, std::bind_front(fetch_credentials, std::ref(manager))},
        claims_client_(server_) {}

  Async<> run() {
    pass_on<request::ChangePods>("pods", pods_on(settings_.node), [this](std::string_view text) {
      return claims_.read_pod_and_claims(claims_client_, text);
    });
    pass_on<request::ChangePolicies>(
        "egresspolicies", all_policies(),
        [](std::string_view text) -> Async<PolicyObject> { co_return read_policy(text); });
    pass_on<request::ChangeNamespaces>(
        "namespaces", namespaces_with(settings_.namespace_label),
        [](std::string_view text) -> Async<Identity> { co_return read_identity(text); });
    gather_ranges("nodes", settings_.watch_nodes ? kAllNodes : node_named(settings_.node), "");
    gather_ranges("servicecidrs", kAllServiceCidrs, kAllServices);
    spawn(manager_.loop(), report_end());

    kube::Client client(server_);
    for (bool is_posted = true;; co_await sleep_for(std::chrono::milliseconds(50)))
      is_posted =
          co_await post_event(client, settings_.node, co_await manager_.ask(request::TakeEvent{!is_posted}));
  }

 private:
  using RangesByName = std::map<std::pair<std::string, std::string>, std::vector<Cidr>>;

  void start(const std::string& resource, std::string collection, Follower follower) {
    follower.report = [this, resource](const std::string& trouble) {
      manager_.tell(request::ReportWatch{resource, trouble});
    };
    spawn(manager_.loop(), follow(server_, std::move(collection), std::move(follower)));
  }

  template <typename Request>
  Async<> send(Request request) {
    if constexpr (std::is_same_v<Request, request::ChangePolicies>) shares_.apply(request);
    co_await manager_.ask(std::move(request));
  }

  // Each object goes in a message of its own, so that the largest that a tenant can store still fits.
  template <typename Request>
  void pass_on(const std::string& resource, std::string collection, const auto& read) {
    const auto list = [this, read](const Page& page, bool first) -> Async<> {
      if (first) co_await send(Request{{.begins_list = true}});
      for (const std::string& text : page.objects) co_await send(Request{{.put = {co_await read(text)}}});
      if (page.next.empty()) co_await send(Request{{.ends_list = true}});
    };
    const auto change = [this, read](const Change& next) -> Async<> {
      Request request;
      if (next.kind == Change::Kind::erase) {
        request.erased = {read_identity(next.object)};
      } else {
        request.put = {co_await read(next.object)};
      }
      co_await send(std::move(request));
    };
    start(resource, std::move(collection), {list, change});
  }

  // The manager needs only the sum of these objects, which seldom changes.
  void gather_ranges(const std::string& resource, std::string collection, std::string fallback) {
    const auto list = [this, resource, listed = std::make_shared<RangesByName>()](const Page& page,
                                                                                  bool first) {
      if (first) listed->clear();
      for (const std::string& text : page.objects) {
        Ranges object = read_ranges(text);
        (*listed)[{object.id.space, object.id.name}] = std::move(object.ranges);
      }
      if (page.next.empty()) ranges_[resource] = std::exchange(*listed, {});
      return tell_ranges(page.next.empty());
    };
    const auto change = [this, resource](const Change& next) {
      Ranges object = read_ranges(next.object);
      const std::pair key(object.id.space, object.id.name);
      RangesByName& known = ranges_[resource];
      if (next.kind == Change::Kind::erase) return tell_ranges(known.erase(key) > 0);
      // A node's heartbeat changes nothing.
      return tell_ranges(std::exchange(known[key], object.ranges) != object.ranges);
    };
    start(resource, std::move(collection), {.list = list, .change = change, .fallback = std::move(fallback)});
  }

  Async<> tell_ranges(bool has_changed) {
    if (!has_changed || ranges_.size() < 2) co_return;
    std::set<Cidr> all;
    for (const auto& [resource, objects] : ranges_) {
      for (const auto& [key, ranges] : objects) all.insert(ranges.begin(), ranges.end());
    }
    co_await manager_.ask(request::SetRanges{{all.begin(), all.end()}});
  }

  // An upgrade keeps the DaemonSet. Once it is uninstalled, the agent's role and account go too.
  Async<> report_end() {
    co_await manager_.ask(request::AwaitEnd());
    const std::vector<std::string_view> parts = split(settings_.daemon_set, "/");
    request::ReportEnd report;
    try {
      kube::Client client(server_);
      report.is_uninstalled = is_being_deleted(
          co_await client.get(fmt::format("/apis/apps/v1/namespaces/{}/daemonsets/{}",
                                          percent_encode(parts.at(0)), percent_encode(parts.at(1))),
                              std::chrono::seconds(5)));
    } catch (const kube::ApiRefusal& refusal) {
      report.is_uninstalled = refusal.status() == 401 || refusal.status() == 403 || refusal.status() == 404;
    } catch (const Error& error) {
      spdlog::warn("cannot tell whether postern is being uninstalled, so its sandboxes go on serving: {}",
                   error.what());
    }
    manager_.tell(report);
  }

  ManagerLink& manager_;
  request::ClusterSettings settings_;
  kube::Server server_;
  kube::Client claims_client_;
  ClaimReader claims_;
  PolicyShares shares_;
  std::map<std::string, RangesByName> ranges_;  // by the resource, once it has been listed
};

}  // namespace

Async<> watch_cluster(ManagerLink& manager) {
  WatchFront front(manager, co_await manager.ask(request::GetClusterSettings()));
  co_await front.run();
}

}  // namespace postern::kubernetes
