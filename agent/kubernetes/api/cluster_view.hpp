// The node's pods, the policies and the namespaces, as last heard from the API server.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "agent/kubernetes/api/watch.hpp"
#include "common/event_loop.hpp"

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

  bool listed() const { return pods.listed && policies.listed && namespaces.listed; }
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

  ClusterWatch(EventLoop& loop, const ApiServer& server, const AgentSettings& settings, ClusterView& view,
               Changed changed);

 private:
  template <typename Object>
  void start(const ApiServer& server, const std::string& source, std::string_view label,
             Collection<Object>& collection, Object (*read)(std::string_view));

  EventLoop& loop_;
  Changed changed_;
  std::vector<std::jthread> threads_;
};

}  // namespace postern::kubernetes
