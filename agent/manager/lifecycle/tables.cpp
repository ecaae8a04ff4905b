#include "agent/manager/lifecycle/tables.hpp"

#include <map>
#include <set>

#include "common/error.hpp"

namespace postern {
namespace {

using Ranges = std::set<Cidr>;
using RangesByPort = std::map<std::uint16_t, Ranges>;

const std::vector<Cidr>& everywhere() {
  static const std::vector<Cidr> kRanges{Cidr::parse("0.0.0.0/0").value(), Cidr::parse("::/0").value()};
  return kRanges;
}

void add(RangesByPort& table, std::span<const std::uint16_t> ports, std::span<const Cidr> ranges) {
  for (const std::uint16_t port : ports) table[port].insert(ranges.begin(), ranges.end());
}

class TableCompiler {
 public:
  TableCompiler(const ConnectionMatcher& matcher, const TableOptions& options)
      : matcher_(matcher), options_(options) {
    edges_.insert(special_ranges().begin(), special_ranges().end());
    edges_.insert(matcher.node_allowed().begin(), matcher.node_allowed().end());
    edges_.insert(matcher.node_local().begin(), matcher.node_local().end());
    for (const DenyRule& rule : matcher.policy().deny) {
      add(denied_, rule.ports, rule.cidrs);
      if (!rule.ports.empty()) continue;
      denied_[0].insert(rule.cidrs.begin(), rule.cidrs.end());
      edges_.insert(rule.cidrs.begin(), rule.cidrs.end());
    }
  }

  std::vector<TableEntry> compile() {
    add_addresses(Protocol::tcp);
    add_addresses(Protocol::udp);
    add_names();
    add_inbound();
    add_worker();
    std::vector<TableEntry> entries;
    entries.reserve(entries_.size());
    for (auto& [key, entry] : entries_) entries.push_back(std::move(entry));
    return entries;
  }

 private:
  void put(postern_table table, std::uint16_t port, const Cidr& range, const Decision& decision,
           postern_route route = POSTERN_ROUTE_DIRECT) {
    entries_[{table, port, range}] = {
        static_cast<std::uint8_t>(table),
        port,
        range,
        static_cast<std::uint8_t>(decision.allowed() ? route : POSTERN_ROUTE_NONE),
        static_cast<std::uint8_t>(decision.reason),
        std::string(decision.rule_name.substr(0, POSTERN_RULE_NAME_BYTES))};
    if (entries_.size() > kMaxTableEntries) {
      throw Error("the policy needs over {} entries in the kernel's tables: use fewer ports with wide ranges",
                  kMaxTableEntries);
    }
  }

  // Adds to each port what is denied on it, and every edge that lies inside one of its ranges. What lies
  // outside them all is left to port 0.
  RangesByPort with_edges(RangesByPort table) const {
    for (const auto& [port, ranges] : denied_) table[port].insert(ranges.begin(), ranges.end());
    for (auto& [port, ranges] : table) {
      Ranges inside;
      const Cidr* covered = nullptr;
      for (const Cidr& range : ranges) {
        if (covered != nullptr && covered->contains(range)) continue;
        covered = &range;
        for (auto edge = edges_.lower_bound(range); edge != edges_.end(); ++edge) {
          if (range.contains(*edge)) {
            inside.insert(*edge);
          } else if (range.base.is_v4() || !edge->base.is_v4()) {
            break;  // IPv4 sorts into the middle of IPv6
          }
        }
      }
      ranges.merge(inside);
    }
    return table;
  }

  void add_addresses(Protocol protocol) {
    const bool tcp = protocol == Protocol::tcp;
    RangesByPort allowed;
    for (const EgressRule& rule : matcher_.policy().egress) {
      if (rule.protocol == protocol && (tcp || !options_.relay_addresses))
        add(allowed, rule.ports, rule.cidrs);
    }
    if (learning_) allowed[0].insert(everywhere().begin(), everywhere().end());
    for (const auto& [port, ranges] : with_edges(std::move(allowed))) {
      for (const Cidr& range : ranges) {
        Decision decision = matcher_.judge_address(range, port, tcp ? Transport::tcp : Transport::udp);
        if (!tcp && options_.relay_addresses && decision.allowed()) decision = {Reason::address_not_allowed};
        put(tcp ? POSTERN_TABLE_TCP : POSTERN_TABLE_UDP, port, range, decision,
            options_.relay_addresses ? POSTERN_ROUTE_STEERED : POSTERN_ROUTE_DIRECT);
      }
    }
  }

  // A synthetic address means a name, whatever the address rules say of its range.
  void add_names() {
    const std::array synthetic{options_.synthetic.v4, options_.synthetic.v6};
    std::set<std::uint16_t> named_ports;
    std::set<std::pair<postern_table, std::uint16_t>> in_use{{POSTERN_TABLE_TCP, 0}, {POSTERN_TABLE_UDP, 0}};
    for (const EgressRule& rule : matcher_.policy().egress) {
      if (!rule.hosts.empty()) named_ports.insert(rule.ports.begin(), rule.ports.end());
    }
    for (const std::uint16_t port : named_ports) in_use.emplace(POSTERN_TABLE_TCP, port);
    for (const auto& [key, entry] : entries_) in_use.emplace(std::get<postern_table>(key), entry.port);
    std::erase_if(entries_, [&](const auto& item) {
      return synthetic[0].contains(item.second.range) || synthetic[1].contains(item.second.range);
    });
    for (const auto& [table, port] : in_use) {
      const bool steered = table == POSTERN_TABLE_TCP && (learning_ || named_ports.contains(port));
      for (const Cidr& range : synthetic) {
        put(table, port, range, {steered ? Reason::allowed : Reason::port_not_allowed},
            POSTERN_ROUTE_STEERED);
      }
    }
  }

  void add_inbound() {
    RangesByPort allowed;
    for (const IngressRule& rule : matcher_.policy().ingress) {
      add(allowed, rule.ports, rule.cidrs.empty() ? everywhere() : rule.cidrs);
    }
    for (const auto& [port, ranges] : allowed) {
      for (const Cidr& range : ranges)
        put(POSTERN_TABLE_INBOUND, port, range, matcher_.judge_inbound(range, port));
    }
  }

  // What the guard lets any rule of this policy dial, taken together.
  void add_worker() {
    // One rule stands for all on a port: the guard asks only whether a range is covered.
    std::map<std::uint16_t, EgressRule> united;
    const EgressRule plain;
    RangesByPort dialled;
    for (const EgressRule& rule : matcher_.policy().egress) {
      if (rule.hosts.empty()) {
        if (options_.relay_addresses && rule.protocol == Protocol::tcp) add(dialled, rule.ports, rule.cidrs);
        continue;
      }
      const auto ports = rule.upstream ? std::span(&rule.upstream->port, 1) : std::span(rule.ports);
      add(dialled, ports, everywhere());
      add(dialled, ports, rule.allow_addresses);
      for (const std::uint16_t port : ports) {
        auto& ranges = united[port].allow_addresses;
        ranges.insert(ranges.end(), rule.allow_addresses.begin(), rule.allow_addresses.end());
      }
    }
    if (learning_) dialled[0].insert(everywhere().begin(), everywhere().end());
    // The worker resolves a proxy's name itself, so its port is open wherever that name may lead.
    const ParentProxy* proxy = options_.proxy;
    const std::optional<Address> proxy_address =
        proxy != nullptr ? Address::parse(proxy->host) : std::nullopt;
    const std::uint16_t open_port = proxy != nullptr && !proxy_address ? proxy->port : 0;
    if (open_port != 0) add(dialled, std::span(&open_port, 1), everywhere());
    for (const auto& [port, ranges] : with_edges(std::move(dialled))) {
      const auto rule = united.find(port);
      for (const Cidr& range : ranges) {
        Decision decision{Reason::address_not_allowed};
        if (rule != united.end()) {
          decision = matcher_.judge_resolved(rule->second, range, port);
        } else if (learning_) {
          decision = matcher_.judge_resolved(plain, range, port);
        }
        if (!decision.allowed() && options_.relay_addresses) {
          const Decision relayed = matcher_.judge_address(range, port, Transport::tcp);
          if (relayed.allowed()) decision = relayed;
        }
        if (open_port != 0 && port == open_port && may_be_proxy(range)) decision = {Reason::allowed};
        put(POSTERN_TABLE_WORKER_TCP, port, range, decision);
      }
    }
    if (proxy_address)
      put(POSTERN_TABLE_WORKER_TCP, proxy->port, Cidr::of(*proxy_address), {Reason::allowed});
    for (const Endpoint& resolver : options_.resolvers) {
      for (const postern_table table : {POSTERN_TABLE_WORKER_TCP, POSTERN_TABLE_WORKER_UDP}) {
        put(table, resolver.port, Cidr::of(resolver.address), {Reason::allowed});
      }
    }
  }

  const ConnectionMatcher& matcher_;
  const TableOptions& options_;
  bool learning_ = matcher_.policy().mode == Mode::learn;
  Ranges edges_;
  RangesByPort denied_;
  std::map<std::tuple<postern_table, std::uint16_t, Cidr>, TableEntry> entries_;
};

}  // namespace

std::vector<TableEntry> compile_tables(const ConnectionMatcher& matcher, const TableOptions& options) {
  return TableCompiler(matcher, options).compile();
}

}  // namespace postern
