// A datapath that loads no program, remembers what it was told, and fails where a test says so.
#pragma once

#include <functional>
#include <set>

#include "agent/core/datapath/datapath.hpp"
#include "common/error.hpp"
#include "tests/support/sockets.hpp"

namespace postern::test {

struct FakeKernel {
  // What each enforced sandbox may do: its policy's name, or "" for nothing.
  std::map<std::uint64_t, std::string> in_force;
  std::vector<std::string> history;  // each policy that was activated
  std::set<std::string> failing;     // the calls that throw
  // The core is never told a policy's name.
  std::function<std::string(std::uint64_t)> policy_on_record;

  void call(const std::string& name) const {
    if (failing.contains(name)) throw Error("{} has failed", name);
  }
};

class FakeEnforcement final : public Enforcement {
 public:
  FakeEnforcement(FakeKernel& kernel, std::uint64_t id) : kernel_(kernel), id_(id) {}

  std::vector<std::string> ensure() override {
    kernel_.call("ensure");
    if (kernel_.in_force.try_emplace(id_).second) return {"the programs"};
    return {};
  }
  void stage(const std::vector<TableEntry>&, bool) override {
    kernel_.call("stage");
    is_staged_ = true;
  }
  void discard() override { is_staged_ = false; }
  void activate(const Steering&, std::uint32_t) override {
    kernel_.call("activate");
    const std::string policy = std::exchange(is_staged_, false) ? kernel_.policy_on_record(id_) : "";
    kernel_.history.push_back(kernel_.in_force.at(id_) = policy);
  }
  void deny_all(std::uint32_t) override {
    kernel_.call("deny_all");
    kernel_.in_force.at(id_).clear();
  }
  void retire() override {}
  void forget() override {}
  Listeners open_listeners(const Descriptor&, std::uint16_t, const PodLink*) override {
    kernel_.call("open_listeners");
    Listeners listeners;
    for (const int type : {SOCK_STREAM, SOCK_DGRAM})
      listeners.sockets.push_back(listen_on(at("127.0.0.1", 0), type));
    return listeners;
  }
  std::optional<Listeners> recover_listeners(pid_t) override { return std::nullopt; }
  std::optional<SocketSearch> search_sockets(bool) const override { return std::nullopt; }

 private:
  FakeKernel& kernel_;
  std::uint64_t id_;
  bool is_staged_ = false;
};

class FakeDatapath final : public Datapath {
 public:
  explicit FakeDatapath(FakeKernel& kernel) : kernel_(kernel) {}

  std::unique_ptr<Enforcement> enforce(const Cgroup& sandbox, const Cgroup&, std::optional<Stack>) override {
    kernel_.call("enforce");
    return std::make_unique<FakeEnforcement>(kernel_, sandbox.id());
  }
  std::vector<std::uint64_t> close_unclaimed() override { return {}; }
  bool is_attached(std::uint64_t sandbox) const override { return kernel_.in_force.contains(sandbox); }
  void release(std::uint64_t sandbox) override {
    kernel_.call("release");
    kernel_.in_force.erase(sandbox);
  }
  bool repair() override { return false; }
  bool has_family_guard() const override { return true; }
  KernelCounters counters(std::uint64_t) const override { return {}; }
  KernelFlows direct_flows(const std::vector<std::uint64_t>&) const override { return {}; }
  EventRing events() const override { return {}; }

 private:
  FakeKernel& kernel_;
};

}  // namespace postern::test
