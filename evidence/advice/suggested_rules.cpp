// Writes out the rules that a Suggester has found wanting.
#include <algorithm>
#include <bit>
#include <span>

#include "agent/manager/audit/tally.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/loader/part_overlaps.hpp"
#include "common/policy/loader/presets.hpp"
#include "common/policy/loader/values.hpp"
#include "common/policy/loader/warnings.hpp"
#include "evidence/advice/suggester.hpp"
#include "evidence/advice/yaml_list.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxSuggestedBudgets = 512;
// A name resolves, and a port takes connections, only under a rule that allows something.
constexpr std::string_view kNextToNothing = ", http: [{methods: [HEAD], paths: [/]}]";

std::string times(std::uint64_t count) {
  return count == 1 ? "once" : fmt::format("{} times", count);
}

}  // namespace

class Suggester::Writer {
 public:
  explicit Writer(const Suggester& source) : source_(source) {
    const Policy& base = source.matcher_.policy();
    for (const EgressRule& rule : base.egress) {
      names_.insert(rule.name);
      if (is_presets_rule(rule.name)) of_presets_.push_back(rule);
    }
    for (const DenyRule& rule : base.deny) names_.insert(rule.name);
    for (const IngressRule& rule : base.ingress) names_.insert(rule.name);
  }

  Suggestion write() && {
    std::map<std::uint16_t, std::vector<std::string>> callers;
    std::map<std::pair<std::string_view, std::uint16_t>, std::vector<const Entry*>> ports;
    for (const Entry& entry : source_.needs_) {
      const Key& key = entry.first;
      if (key.kind == Kind::inbound) callers[key.port].push_back(key.name);
      if (key.kind == Kind::host) ports[{key.name, key.port}].push_back(&entry);
    }
    for (const auto& [port, entries] : ports) add_port(entries);
    for (const auto& [key, need] : source_.needs_) {
      if (key.kind == Kind::address) add_address(key, need);
    }
    for (const auto& [name, refused] : source_.lookups_) add_lookup(name, refused);
    for (const auto& [port, addresses] : callers)
      result_.ingress.push_back({fmt::format("{{ports: [{}], cidrs: {}}}", port, yaml_list(addresses)),
                                 "INBOUND: check who these callers are"});
    for (const auto& [line, count] : source_.left_)
      result_.left.push_back(fmt::format("{}, {}", times(count), line));
    return std::move(result_);
  }

 private:
  using Entry = std::pair<const Key, Need>;

  // The field by which `policy check` knows a rule that still wants reading.
  std::string review_mark(std::string_view destination, std::uint16_t port) {
    const std::string stem =
        fmt::format("{} {} port {}", kUnreviewedPrefix, destination.substr(0, 200), port);
    std::string name = stem;
    for (int number = 2; !names_.insert(name).second; ++number) name = fmt::format("{} ({})", stem, number);
    return fmt::format(", name: {:?}", name);
  }

  // A host's port takes one protocol. Requests that were read never give way to another, which would hide
  // them.
  void add_port(std::span<const Entry* const> entries) {
    const Entry* chosen = std::ranges::max(entries, {}, [](const Entry* entry) {
      const auto& [key, need] = *entry;
      return std::tuple(!need.requests.empty(), need.passed && key.protocol == Protocol::tcp,
                        need.is_unread(), need.unseen, need.count);
    });
    Need need = chosen->second;
    for (const Entry* other : entries) {
      const auto& [key, more] = *other;
      if (other == chosen) continue;
      need.private_addresses.insert(more.private_addresses.begin(), more.private_addresses.end());
      if (chosen->first.protocol == Protocol::tcp) {
        add_up(need.count, more.count);
        add_up(need.bytes_out, more.bytes_out);
      } else if (more.is_unread() || !more.requests.empty()) {
        result_.left.push_back(fmt::format(
            "{}, {}:{} as {}: a port takes one protocol, and a tcp rule for both would see no requests",
            times(more.count), key.name, key.port, protocol_name(key.protocol)));
      }
    }
    add_host(chosen->first, need);
  }

  void add_host(const Key& key, const Need& need) {
    dialled_.insert(key.name);
    std::string head = "{hosts: " + yaml_list(std::array{key.name});
    if (key.protocol != Protocol::tls) head += fmt::format(", protocol: {}", protocol_name(key.protocol));
    if (key.protocol == Protocol::tcp || key.port != (key.protocol == Protocol::tls ? 443 : 80))
      head += fmt::format(", ports: [{}]", key.port);
    const auto add = [&](const std::string& fields, std::string_view remark, bool wants_review) {
      std::string yaml = head + fields;
      std::string comment = fmt::format("{}{}{}", times(need.count), remark.empty() ? "" : "; ", remark);
      add_addresses(key, need, yaml, comment);
      if (wants_review || !need.private_addresses.empty()) yaml += review_mark(key.name, key.port);
      if (const std::string other = overlapped_preset(key, yaml + '}'); !other.empty()) {
        return result_.left.push_back(printable(fmt::format(
            "{}, {}}} would overlap {}: change that preset's parameters, or write a narrower rule",
            times(need.count), yaml, other)));
      }
      result_.egress.push_back({yaml + '}', printable(comment + credential_remark(key, need))});
    };

    if (need.is_unread()) {
      return add(budget(need),
                 fmt::format("REVIEW: it allows every request, since {}",
                             need.obstacle.empty() ? "none was inspected" : need.obstacle),
                 true);
    }
    if (need.requests.empty()) {
      if (!need.unseen) return add(std::string(kNextToNothing), "connected, and sent nothing", false);
      return add("", "REVIEW: a guess that allows everything, since nothing was seen of what it sends", true);
    }
    for (const std::string& fields : need.requests.guarded_conditions()) add(fields, "", false);
    if (const std::string fields = need.requests.websocket_conditions(); !fields.empty())
      add(fields, "", false);
    if (const std::string fields = need.requests.conditions(); !fields.empty())
      add(fields, fmt::format("{}", fmt::join(need.requests.remarks(), "; ")), need.requests.guesses_push());
  }

  // The loader refuses a rule that could go round a preset's.
  std::string overlapped_preset(const Key& key, const std::string& yaml) const {
    if (of_presets_.empty() || !source_.matcher_.judge_name(key.name).allowed()) return "";
    const std::string text = fmt::format(
        "{{apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: {{name: a}}, spec: {{egress: "
        "[{}]}}}}",
        yaml);
    try {
      return overlapped_rule(load_policy(text, "a suggested rule", {}), of_presets_);
    } catch (const Error&) {
      return "";  // the search is over its limit, and the loader will say so
    }
  }

  std::string budget(const Need& need) const {
    if (!need.passed || need.unseen || result_.egress.size() >= kMaxSuggestedBudgets) return "";
    return fmt::format(", maxUpload: {}Mi",
                       std::bit_ceil((std::min<std::uint64_t>(need.bytes_out, 1ULL << 40U) >> 18U) + 1));
  }

  // Only a request's own rule counts, so the ranges that the host has under another are repeated.
  void add_addresses(const Key& key, const Need& need, std::string& yaml, std::string& comment) const {
    std::set<std::string> ranges = need.private_addresses;
    const EgressRule* known = source_.matcher_.judge_name(key.name).rule;
    if (known != nullptr && !known->upstream) {
      for (const Cidr& range : known->allow_addresses) {
        if (reach_of(range) == Reach::local) ranges.insert(range.text());
      }
    }
    if (ranges.empty()) return;
    yaml += ", allowAddresses: " + yaml_list(ranges);
    comment += need.private_addresses.empty() ? "; with the addresses of the rule " + known->name
                                              : "; a PRIVATE address";
  }

  std::string credential_remark(const Key& key, const Need& need) const {
    if (!need.credentials.empty())
      return fmt::format("; it had the credential {}: add its inject, or pass --policy",
                         fmt::join(need.credentials, ", "));
    const auto known = source_.matcher_.judge_connection(key.name, key.port);
    if (!known.allowed() || known.rule->inject.empty()) return "";
    return fmt::format("; with no credential, unlike the rule {}", known.rule_name);
  }

  void add_address(const Key& key, const Need& need) {
    const bool is_private = reach_of(Cidr::parse(key.name).value()) != Reach::global;
    result_.egress.push_back(
        {fmt::format("{{cidrs: {}, ports: [{}]{}{}}}", yaml_list(std::array{key.name}), key.port,
                     key.protocol == Protocol::udp ? ", protocol: udp" : "", review_mark(key.name, key.port)),
         fmt::format("{}; REVIEW: nothing sent to an address is inspected{}", times(need.count),
                     is_private ? "; a PRIVATE address" : "")});
  }

  // A resolver tries x.test.SEARCH-DOMAIN as well as x.test.
  bool is_search_form(std::string_view name) const {
    for (auto dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
      const std::string_view stem = name.substr(0, dot);
      if (dialled_.contains(stem) || source_.lookups_.contains(stem) ||
          source_.matcher_.judge_name(stem).allowed()) {
        return true;
      }
    }
    return false;
  }

  void add_lookup(const std::string& name, bool refused) {
    if (dialled_.contains(name) || is_search_form(name)) return;
    const std::string head = "{hosts: " + yaml_list(std::array{name});
    if (!refused)
      return result_.egress.push_back({fmt::format("{}{}}}", head, kNextToNothing), "only looked up"});
    result_.egress.push_back({fmt::format("{}{}}}", head, review_mark(name, 443)),
                              "REVIEW: port 443 is a guess, since the lookup was refused before any port was "
                              "dialled. Learn mode finds the port and the requests"});
  }

  const Suggester& source_;
  std::set<std::string> names_;
  std::vector<EgressRule> of_presets_;
  std::set<std::string_view> dialled_;
  Suggestion result_;
};

Suggestion Suggester::suggestion() const {
  return Writer(*this).write();
}

}  // namespace postern
