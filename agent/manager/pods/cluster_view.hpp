// The node's pods, the policies and the namespaces, as last heard from the API server.
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/manager/pods/objects.hpp"

namespace postern::kubernetes {

constexpr const char* kNoAnswerYet = "the API server has not answered yet";

template <typename Object>
class Collection {
 public:
  using Objects = std::map<std::pair<std::string, std::string>, Object>;  // by namespace and name

  const Object* find(const std::string& space, const std::string& name) const {
    const auto found = objects.find({space, name});
    return found == objects.end() ? nullptr : &found->second;
  }
  // Returns the namespaces in which something changed; "" stands for all. Throws Error, having changed
  // nothing, if an object has a name that no API server admits.
  std::set<std::string> apply(Changes<Object> changes);

  Objects objects;
  bool listed = false;  // until then, what is not here may still exist

 private:
  std::optional<Objects> next_list_;
};

struct ClusterView {
  Collection<Pod> pods;
  Collection<PolicyObject> policies;
  Collection<Identity> namespaces;  // those whose every pod should be a sandbox
  bool knows_ranges = false;
  // Why each watch is not open, by its resource; empty if it is.
  std::map<std::string, std::string> troubles{{"egresspolicies", kNoAnswerYet},
                                              {"namespaces", kNoAnswerYet},
                                              {"nodes", kNoAnswerYet},
                                              {"pods", kNoAnswerYet},
                                              {"servicecidrs", kNoAnswerYet}};

  bool listed() const { return pods.listed && policies.listed && namespaces.listed; }
  // Empty once the cluster's ranges are known.
  std::string why_ranges_unknown() const;
  // Not another pod that has taken its name.
  const Pod* find(const Identity& id) const {
    const Pod* pod = pods.find(id.space, id.name);
    return pod != nullptr && pod->id.uid == id.uid ? pod : nullptr;
  }
};

}  // namespace postern::kubernetes
