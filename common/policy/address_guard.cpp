#include "common/policy/address_guard.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace postern {
namespace {

struct Listing {
  std::string_view range;
  Reach reach;
};

// After IANA's special-purpose address registries. The few anycast services inside 192.0.0.0/24 and
// 2001::/23 stay local: it is the nearest router that answers them.
constexpr auto kListings = std::to_array<Listing>({
    {"0.0.0.0/0", Reach::global},
    {"0.0.0.0/8", Reach::never},
    {"10.0.0.0/8", Reach::local},
    {"100.64.0.0/10", Reach::local},
    {"100.100.100.200/32", Reach::metadata},  // Alibaba Cloud
    {"127.0.0.0/8", Reach::local},
    {"168.63.129.16/32", Reach::metadata},  // Azure's WireServer
    {"169.254.0.0/16", Reach::metadata},
    {"172.16.0.0/12", Reach::local},
    {"192.0.0.0/24", Reach::local},
    {"192.0.0.192/32", Reach::metadata},  // Oracle Cloud Classic
    {"192.0.2.0/24", Reach::local},
    {"192.88.99.0/24", Reach::local},
    {"192.168.0.0/16", Reach::local},
    {"198.18.0.0/15", Reach::local},
    {"198.51.100.0/24", Reach::local},
    {"203.0.113.0/24", Reach::local},
    {"224.0.0.0/4", Reach::never},
    {"240.0.0.0/4", Reach::local},
    {"255.255.255.255/32", Reach::never},

    {"::/0", Reach::local},
    {"::/96", Reach::never},  // unspecified, and the obsolete IPv4-compatible form
    {"::1/128", Reach::local},
    {"::ffff:0:0:0/96", Reach::never},  // the obsolete IPv4-translated form
    {"2000::/3", Reach::global},
    {"2001::/23", Reach::local},
    // Teredo keeps an IPv4 address in its last bits, where no prefix can tell a metadata address apart.
    {"2001::/32", Reach::metadata},
    {"2001:db8::/32", Reach::local},
    {"3fff::/20", Reach::local},
    {"fd00:42::42/128", Reach::metadata},         // Scaleway
    {"fd00:c1::a9fe:a9fe/128", Reach::metadata},  // Oracle Cloud
    {"fd00:ec2::/64", Reach::metadata},           // AWS: instance metadata and pod identity
    {"fd00:a9fe:a9fe::1/128", Reach::metadata},   // Akamai
    {"fd20:ce::254/128", Reach::metadata},        // Google Cloud
    {"fe80::/10", Reach::metadata},
    {"ff00::/8", Reach::never},
});

// Prefixes that an IPv4 address follows directly. Such an address is no more reachable than either part.
constexpr auto kEmbeddings = std::to_array<Listing>({
    {"64:ff9b::/96", Reach::global},   // NAT64
    {"64:ff9b:1::/96", Reach::local},  // NAT64 for local use
    {"2002::/16", Reach::local},       // 6to4
});

Cidr embed(Cidr prefix, const Cidr& v4) {
  std::copy_n(&v4.base.bytes[12], 4, &prefix.base.bytes[prefix.bits / 8]);
  prefix.bits = static_cast<std::uint8_t>(prefix.bits + v4.bits - 96);
  return prefix;
}

struct Table {
  std::vector<Cidr> ranges;
  std::vector<Reach> reaches;

  Table() {
    for (const auto& [text, reach] : kListings) {
      const Cidr range = Cidr::parse(text).value();
      add(range, reach);
      if (!range.base.is_v4()) continue;
      for (const auto& [prefix, floor] : kEmbeddings) {
        if (reach == Reach::global || reach > floor) {
          add(embed(Cidr::parse(prefix).value(), range), std::max(reach, floor));
        }
      }
    }
  }

  void add(const Cidr& range, Reach reach) {
    ranges.push_back(range);
    reaches.push_back(reach);
  }
};

const Table& table() {
  static const Table kTable;
  return kTable;
}

bool holds_global_address(const Cidr& range) {
  return reach_of(range) == Reach::global || std::ranges::any_of(table().ranges, [&](const Cidr& special) {
           return range.contains(special) && reach_of(special) == Reach::global;
         });
}

// Each range must sort after the last.
void append_joined(std::vector<Cidr>& joined, Cidr range) {
  if (!joined.empty() && joined.back().contains(range)) return;
  while (!joined.empty() && joined.back().bits == range.bits) {
    const auto bits = static_cast<std::uint8_t>(range.bits - 1);
    const Cidr both{range.base.masked(bits), bits};
    if (!both.contains(range) || !both.contains(joined.back())) break;
    joined.pop_back();
    range = both;
  }
  joined.push_back(range);
}

}  // namespace

std::vector<Cidr> as_local_ranges(std::span<const Cidr> ranges) {
  std::set<Cidr> sorted;
  for (const Cidr& range : ranges) {
    if (!holds_global_address(range)) continue;
    sorted.insert(range);
    if (range.base.is_v4()) sorted.insert(embed(Cidr::parse(kEmbeddings[0].range).value(), range));
  }
  std::vector<Cidr> joined;
  for (const Cidr& range : sorted) append_joined(joined, range);
  return joined;
}

Reach reach_of(const Cidr& range) {
  const auto& [ranges, reaches] = table();
  Reach reach = Reach::never;
  int narrowest = -1;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    if (ranges[i].bits > narrowest && ranges[i].contains(range)) {
      narrowest = ranges[i].bits;
      reach = reaches[i];
    }
  }
  return reach;
}

std::span<const Cidr> special_ranges() {
  return table().ranges;
}

}  // namespace postern
