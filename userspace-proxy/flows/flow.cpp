#include "userspace-proxy/flows/flow.hpp"

#include "userspace-proxy/flows/services.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::proxy {

Flow::Flow(Services& services) : Task(services.agenda), services_(services) {}

void Flow::end() {
  ended_ = true;
  schedule();
}

void Flow::run() {
  if (!ended_ && !advance()) ended_ = true;
  // Memory is taken by the flows that move, so those are the ones to go.
  if (!ended_ && memory_is_short()) cut({Reason::memory_limit});
  if (ended_) services_.flows.remove(*this);
}

void Flows::add(std::unique_ptr<Flow> flow) {
  Flow& added = *flow;
  added.entry_ = flows_.insert(flows_.end(), std::move(flow));
  added.schedule();
}

void Flows::remove(Flow& flow) {
  flows_.erase(flow.entry_);
  if (flows_.empty() && on_empty_) on_empty_();
}

void Flows::review() {
  for (const auto& flow : flows_) {
    if (!flow->ended_) flow->review();
  }
}

void Flows::schedule_all() {
  for (const auto& flow : flows_) flow->schedule();
}

}  // namespace postern::proxy
