// The node's pods, the policies, the namespaces and the cluster's addresses, as last heard from the API
// server.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "agent/kubernetes/api/watch.hpp"
#include "common/async/event_loop.hpp"

namespace postern::kubernetes {

template <typename Object>
struct Collection {
  using Key = std::pair<std::string, std::string>;  // namespace and name

  std::map<Key, Object> objects;
  bool listed = false;  // until then, what is not here may still exist
  std::string trouble = "the API server has not answered yet";

  const Object* find(const std::string& space, const std::string& name) const {
    const auto found = objects.find({space, name});
    return found == objects.end() ? nullptr : &found->second;
  }
};

struct ClusterView {
  Collection<Pod> pods;
  Collection<PolicyObject> policies;
  Collection<Identity> namespaces;  // those whose every pod should be a sandbox
  Collection<Ranges> nodes;
  Collection<Ranges> services;  // the ServiceCIDRs; or the Services, where the server has no such kind

  bool listed() const { return pods.listed && policies.listed && namespaces.listed; }
  // Empty once the cluster's ranges are known.
  std::string why_ranges_unknown() const;
  // Not another pod that has taken its name.
  const Pod* find(const Identity& id) const {
    const Pod* pod = pods.find(id.space, id.name);
    return pod != nullptr && pod->id.uid == id.uid ? pod : nullptr;
  }
};

// Keeps a view up to date. Objects are fetched and parsed on threads of its own; the view changes only on
// the loop's, which must not run again once this is destroyed.
class ClusterWatch {
 public:
  // Told the namespace in which something changed, or nothing after a whole list.
  using Changed = std::function<void(const std::string& space)>;
  // Told all of the cluster's ranges, and never a part of them.
  using RangesChanged = std::function<void(std::vector<Cidr>)>;

  ClusterWatch(EventLoop& loop, const ApiServer& server, const AgentSettings& settings, ClusterView& view,
               const Changed& changed, const RangesChanged& ranges_changed);

 private:
  struct Source {
    std::string_view label;
    std::string collection;
    std::string fallback;
  };

  template <typename Object, typename Read>
  void start(const Source& source, Collection<Object>& collection, Read read, const Changed& changed);

  EventLoop& loop_;
  ApiServer server_;
  std::vector<std::jthread> threads_;
};

}  // namespace postern::kubernetes
