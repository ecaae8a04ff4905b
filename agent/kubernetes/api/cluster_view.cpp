#include "agent/kubernetes/api/cluster_view.hpp"

#include <spdlog/spdlog.h>

namespace postern::kubernetes {
namespace {

std::pair<std::string, std::string> key_of(const Identity& id) {
  return {id.space, id.name};
}

std::pair<std::string, std::string> key_of(const auto& object) {
  return key_of(object.id);
}

}  // namespace

template <typename Object>
void ClusterWatch::start(const ApiServer& server, const std::string& source, std::string_view label,
                         Collection<Object>& collection, Object (*read)(std::string_view)) {
  Follower follower;
  follower.replace = [this, &collection, read](const std::vector<std::string>& texts) {
    decltype(collection.objects) objects;
    for (const std::string& text : texts) {
      Object object = read(text);
      const auto key = key_of(object);
      objects.emplace(key, std::move(object));
    }
    loop_.post([this, &collection, objects = std::move(objects)]() mutable {
      collection.objects = std::move(objects);
      collection.listed = true;
      changed_("");
    });
  };
  follower.change = [this, &collection, read](const Change& change) {
    loop_.post([this, &collection, kind = change.kind, object = read(change.object)]() mutable {
      const auto key = key_of(object);
      collection.objects.erase(key);
      if (kind == Change::Kind::put) collection.objects.emplace(key, std::move(object));
      changed_(key.first);
    });
  };
  follower.report = [this, &collection, label](const std::string& trouble) {
    loop_.post([&collection, label, trouble] {
      if (trouble == collection.trouble) return;
      if (trouble.empty()) {
        spdlog::info("watching {}", label);
      } else {
        spdlog::warn("cannot watch {}, and will try again: {}", label, trouble);
      }
      collection.trouble = trouble;
    });
  };
  threads_.emplace_back(
      [server, source, follower](const std::stop_token& stop) { follow(server, source, follower, stop); });
}

ClusterWatch::ClusterWatch(EventLoop& loop, const ApiServer& server, const AgentSettings& settings,
                           ClusterView& view, Changed changed)
    : loop_(loop), changed_(std::move(changed)) {
  start(server, pods_on(settings.node.name), "pods", view.pods, read_pod);
  start(server, all_policies(), "egresspolicies", view.policies, read_policy);
  start(server, namespaces_with(settings.kubernetes->namespace_label), "namespaces", view.namespaces,
        read_identity);
}

}  // namespace postern::kubernetes
