#include "agent/manager/pods/cluster_view.hpp"

#include <algorithm>
#include <utility>

#include "agent/core/pods/volume_id.hpp"

namespace postern::kubernetes {
namespace {

Identity identity_in(const Identity& id) {
  return id;
}

Identity identity_in(const auto& object) {
  return object.id;
}

}  // namespace

template <typename Object>
std::set<std::string> Collection<Object>::apply(Changes<Object> changes) {
  for (const Object& object : changes.put) {
    const Identity id = identity_in(object);
    require_plain_name(id.name);
    for (const std::string& part : {id.space, id.uid}) {
      if (!part.empty()) require_plain_name(part);
    }
  }
  if (changes.begins_list) next_list_.emplace();
  Objects& target = next_list_ ? *next_list_ : objects;
  std::set<std::string> spaces;
  for (const Identity& id : changes.erased) {
    if (target.erase({id.space, id.name}) > 0) spaces.insert(id.space);
  }
  for (Object& object : changes.put) {
    const Identity id = identity_in(object);
    target.insert_or_assign({id.space, id.name}, std::move(object));
    spaces.insert(id.space);
  }
  if (!next_list_) return spaces;
  if (!changes.ends_list) return {};
  objects = *std::exchange(next_list_, std::nullopt);
  listed = true;
  return {""};
}

template class Collection<Pod>;
template class Collection<PolicyObject>;
template class Collection<Identity>;

std::string ClusterView::why_ranges_unknown() const {
  if (knows_ranges) return "";
  if (const std::string& trouble = troubles.at("nodes"); !trouble.empty())
    return "the ranges of the cluster's nodes are not known yet: " + trouble;
  return "the ranges of the cluster's Services are not known yet: " + troubles.at("servicecidrs");
}

}  // namespace postern::kubernetes
