#include "agent/manager/leases/minter_count.hpp"

namespace postern {

// The block begins with its kind and its URL, if that is not the kind's default.
int& MinterCount::at_provider_of(const LeaseRecord& lease) {
  const std::string_view block = lease.order.source.provider;
  const std::size_t url = block.find("https://");
  return by_provider_[{
      lease.subject.namespace_name,
      block.substr(0, url == std::string_view::npos ? block.find(',') : block.find('"', url))}];
}

void MinterCount::add(const LeaseRecord& lease) {
  ++in_all_;
  if (!lease.subject.namespace_name.empty()) ++by_namespace_[lease.subject.namespace_name];
  ++at_provider_of(lease);
  ++by_sandbox_[lease.subject.id];
}

bool MinterCount::has_room_for(const LeaseRecord& lease) {
  return in_all_ < kMaxInAll && by_namespace_[lease.subject.namespace_name] < kMaxPerNamespace &&
         at_provider_of(lease) < kMaxPerProvider && by_sandbox_[lease.subject.id] < kMaxPerSandbox;
}

}  // namespace postern
