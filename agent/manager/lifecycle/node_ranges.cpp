// The ranges that a node learns from its cluster, and that the address guard takes for private.
#include <spdlog/spdlog.h>

#include "agent/manager/lifecycle/node.hpp"
#include "common/json_codec.hpp"

namespace postern {
namespace {

fs::path cluster_ranges_file(const NodeSettings& node) {
  return private_directory(node) / "cluster/ranges.json";
}

std::vector<Cidr> local_ranges_of(std::vector<Cidr> learnt, const std::vector<Cidr>& given) {
  learnt.insert(learnt.end(), given.begin(), given.end());
  return as_local_ranges(learnt);
}

}  // namespace

// Otherwise the adopted sandboxes could reach them until the API server had answered.
void Node::recall_cluster_ranges() {
  const std::string text = try_read_file(cluster_ranges_file(settings_)).value_or("[]");
  settings_.local_addresses = local_ranges_of(decode_json<std::vector<Cidr>>(text), given_local_addresses_);
}

void Node::set_cluster_ranges(std::vector<Cidr> ranges) {
  ranges = as_local_ranges(ranges);
  try {
    update_file(cluster_ranges_file(settings_), encode_json(ranges), 0600);
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());
  }
  ranges = local_ranges_of(std::move(ranges), given_local_addresses_);
  if (std::exchange(settings_.local_addresses, ranges) == ranges) return;
  for (const auto& [id, sandbox] : sandboxes_) sandbox->follow_node();
  check_all();
}

}  // namespace postern
