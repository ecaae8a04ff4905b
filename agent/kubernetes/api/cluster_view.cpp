#include "agent/kubernetes/api/cluster_view.hpp"

#include <spdlog/spdlog.h>

#include "agent/kubernetes/api/claims.hpp"

namespace postern::kubernetes {
namespace {

std::pair<std::string, std::string> key_of(const Identity& id) {
  return {id.space, id.name};
}

std::pair<std::string, std::string> key_of(const auto& object) {
  return key_of(object.id);
}

// False if nothing has changed, as after a node's heartbeat.
template <typename Object>
bool store(Collection<Object>& collection, Change::Kind kind, Object object) {
  const auto key = key_of(object);
  if (kind == Change::Kind::erase) return collection.objects.erase(key) > 0;
  if constexpr (std::equality_comparable<Object>) {
    const Object* old = collection.find(key.first, key.second);
    if (old != nullptr && *old == object) return false;
  }
  collection.objects.insert_or_assign(key, std::move(object));
  return true;
}

void note_trouble(std::string& known, std::string_view label, const std::string& trouble) {
  if (std::exchange(known, trouble) == trouble) return;
  if (trouble.empty()) {
    spdlog::info("watching {}", label);
  } else {
    spdlog::warn("cannot watch {}, and will try again: {}", label, trouble);
  }
}

std::vector<Cidr> ranges_in(const ClusterView& view) {
  std::set<Cidr> ranges;
  for (const Collection<Ranges>* collection : {&view.nodes, &view.services}) {
    for (const auto& [key, object] : collection->objects)
      ranges.insert(object.ranges.begin(), object.ranges.end());
  }
  return {ranges.begin(), ranges.end()};
}

}  // namespace

std::string ClusterView::why_ranges_unknown() const {
  if (!nodes.listed) return "the ranges of the cluster's nodes are not known yet: " + nodes.trouble;
  if (!services.listed) return "the ranges of the cluster's Services are not known yet: " + services.trouble;
  return "";
}

template <typename Object, typename Read>
void ClusterWatch::start(const Source& source, Collection<Object>& collection, Read read,
                         const Changed& changed) {
  threads_.emplace_back([&loop = loop_, server = server_, source, &collection, read,
                         changed](const std::stop_token& stop) {
    ApiClient client(server, stop);  // for what an object refers to
    decltype(collection.objects) listed;
    Follower follower{.fallback = source.fallback};
    follower.list = [&](const Page& page, bool first) {
      if (first) listed.clear();
      for (const std::string& text : page.objects) {
        Object object = read(client, text);
        const auto key = key_of(object);
        listed.emplace(key, std::move(object));
      }
      if (!page.next.empty()) return;
      loop.post([&collection, changed, objects = std::exchange(listed, {})]() mutable {
        collection.objects = std::move(objects);
        collection.listed = true;
        changed("");
      });
    };
    follower.change = [&](const Change& change) {
      loop.post([&collection, changed, kind = change.kind, object = read(client, change.object)]() mutable {
        const std::string space = key_of(object).first;
        if (store(collection, kind, std::move(object))) changed(space);
      });
    };
    follower.report = [&](const std::string& trouble) {
      loop.post(
          [&collection, label = source.label, trouble] { note_trouble(collection.trouble, label, trouble); });
    };
    follow(server, source.collection, follower, stop);
  });
}

ClusterWatch::ClusterWatch(EventLoop& loop, const ApiServer& server, const AgentSettings& settings,
                           ClusterView& view, const Changed& changed, const RangesChanged& ranges_changed)
    : loop_(loop), server_(server) {
  const auto alone = [](auto* read) {
    return [read](ApiClient&, std::string_view text) { return read(text); };
  };
  const KubernetesSettings& cluster = *settings.kubernetes;
  start({"pods", pods_on(settings.node.name)}, view.pods,
        std::bind_front(&ClaimReader::read_pod_and_claims, std::make_shared<ClaimReader>()), changed);
  start({"egresspolicies", all_policies()}, view.policies, alone(read_policy), changed);
  start({"namespaces", namespaces_with(cluster.namespace_label)}, view.namespaces, alone(read_identity),
        changed);

  const Changed tell_ranges = [&view, ranges_changed](const std::string&) {
    if (view.why_ranges_unknown().empty()) ranges_changed(ranges_in(view));
  };
  start({"nodes", cluster.watch_nodes ? kAllNodes : node_named(settings.node.name)}, view.nodes,
        alone(read_ranges), tell_ranges);
  start({"servicecidrs", kAllServiceCidrs, kAllServices}, view.services, alone(read_ranges), tell_ranges);
}

}  // namespace postern::kubernetes
