// All that the socket hooks hold for one sandbox: links, tables, its record and its listeners.
#pragma once

#include "agent/core/datapath/datapath.hpp"
#include "agent/core/datapath/socket/programs.hpp"
#include "agent/core/datapath/socket/table_shares.hpp"

namespace postern {

using RuleKeys = std::vector<postern_rule_key>;

class SocketEnforcement : public Enforcement {
 public:
  // `inherited` are the sandbox's entries from an earlier agent.
  SocketEnforcement(const Programs& programs, TableShares& shares, const Cgroup& sandbox,
                    const Cgroup& worker, RuleKeys inherited);

  std::vector<std::string> ensure() override;
  void stage(const std::vector<TableEntry>& entries, bool is_new) override;
  void discard() override;
  void activate(const Steering& steering, std::uint32_t events_per_second) override;
  void deny_all(std::uint32_t events_per_second) override;
  void retire() override;
  void forget() override;

  // They are on loopback in the sandbox's network namespace, and belong to the worker's cgroup.
  Listeners open_listeners(const Descriptor& network_namespace, std::uint16_t port,
                           const PodLink* link) override;
  std::optional<Listeners> recover_listeners(pid_t worker) override;
  std::optional<SocketSearch> search_sockets(bool finds_stale) const override;

 protected:
  const Cgroup& sandbox() const { return sandbox_; }
  const Programs& programs() const { return programs_; }
  // What the programs on that side's cgroup are to read. Something must have been activated.
  virtual postern_sandbox record_for(Side /*side*/) const { return record_.value(); }
  // On loopback, any port will do if this one is taken. Else they listen on every address.
  Listeners listen_in(const Descriptor& network_namespace, std::uint16_t port, bool on_loopback);

 private:
  // One policy's entries in the kernel. They decide nothing until a record names their generation.
  struct Generation {
    std::uint64_t number = 0;
    RuleKeys keys;
  };

  static std::uint16_t port_of(const Steering& steering, std::size_t index);
  void mark_listener(int socket) const;
  bool is_listener(int socket) const;
  bool write_record(Side side) const;

  const Programs& programs_;
  TableShares& shares_;
  const Cgroup& sandbox_;
  const Cgroup& worker_;
  std::optional<postern_sandbox> record_;  // none until this agent has activated something
  Generation staged_;
  RuleKeys active_;
  RuleKeys retired_;
};

void delete_rules(const Programs& programs, const RuleKeys& keys);

}  // namespace postern
