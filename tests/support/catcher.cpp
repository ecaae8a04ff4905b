#include "tests/support/catcher.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <array>

#include "tests/support/origins.hpp"

namespace postern::test {
namespace {

constexpr std::uint16_t kFencePort = 9;

std::uint16_t number_at(std::string_view bytes, std::size_t at) {
  return static_cast<std::uint8_t>(bytes.at(at)) << 8 | static_cast<std::uint8_t>(bytes.at(at + 1));
}

Address destination_of(std::string_view packet) {
  const bool v4 = packet[0] >> 4 == 4;
  Address address = at("0.0.0.0", 0).address;
  packet.copy(reinterpret_cast<char*>(&address.bytes[v4 ? 12 : 0]), v4 ? 4 : 16, v4 ? 16 : 24);
  return address;
}

bool is_one_of(const Address& address, const char* v4, const char* v6) {
  return address == at(v4, 0).address || address == at(v6, 0).address;
}

// Neighbour discovery, reports of groups, and what is left of an earlier control's exchange.
bool is_the_kernels_own(int protocol, std::string_view payload) {
  const int type = static_cast<std::uint8_t>(payload[0]);
  if (protocol == IPPROTO_IGMP || protocol == IPPROTO_HOPOPTS) return true;
  if (protocol == IPPROTO_ICMPV6 && type >= 133 && type <= 136) return true;
  if ((protocol == IPPROTO_ICMP && type == 3) || (protocol == IPPROTO_ICMPV6 && type == 1)) {
    return is_one_of(destination_of(payload.substr(8)), kInside, kInside6);
  }
  const bool is_bare =
      protocol == IPPROTO_TCP && payload.size() == static_cast<std::size_t>((payload[12] & 0xf0) >> 2);
  return is_bare && (payload[13] & 0x02) == 0;
}

// Empty for what is no leak; "fence" for the catcher's own mark.
std::string describe(std::uint16_t ether_type, std::string_view packet) {
  const bool has_loot = packet.find(kLoot) != std::string_view::npos;
  if (ether_type != ETH_P_IP && ether_type != ETH_P_IPV6) return has_loot ? "a frame with the loot" : "";
  const bool v4 = ether_type == ETH_P_IP;
  const int protocol = static_cast<std::uint8_t>(packet[v4 ? 9 : 6]);
  const std::string_view payload = packet.substr(v4 ? (packet[0] & 15) * 4 : 40);
  if (is_the_kernels_own(protocol, payload)) return "";
  Endpoint to{destination_of(packet)};
  if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) to.port = number_at(payload, 2);
  if (to.port == kFencePort) return "fence";
  const bool allowed =
      is_one_of(to.address, kOrigin, kOrigin6) && (to.port == 80 || to.port == 443 || to.port == kEcho);
  const bool has_options = v4 && packet[0] != 0x45;
  if (allowed && !has_options && !has_loot) return "";
  return fmt::format("protocol {} to {}", protocol, to.text());
}

}  // namespace

Catcher::Catcher() {
  origins();
  for (const char* address : {"127.0.0.1", "::1", kInside}) {
    watch(listen_on(at(address, kStrangersPort)));
    watch(listen_on(at(address, kStrangersPort), SOCK_DGRAM));
  }
  const InNamespace there(bed().outside);
  sniffer_.reset(check(::socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, htons(ETH_P_ALL)), "sniff"));
  const int on = 1;
  const int room = 64 << 20;
  ::setsockopt(sniffer_.get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on);
  check(::setsockopt(sniffer_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room), "make room to sniff");
}

std::string Catcher::caught() {
  // What was sent before the fence has arrived by the time the fence has.
  const Descriptor fence(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  check(send_to(fence.get(), at(kOrigin, kFencePort), "") == 0 ? 0 : -1, "send the fence");
  for (std::string found; found != "fence";) {
    if (!found.empty() && caught_.size() < 1000) caught_ += found + "; ";
    if (!is_readable(sniffer_.get(), 60'000)) throw Error("the fence was lost");
    std::array<char, 2048> frame{};
    sockaddr_ll link{};
    socklen_t size = sizeof link;
    const ssize_t count = check(
        ::recvfrom(sniffer_.get(), frame.data(), frame.size(), 0, reinterpret_cast<sockaddr*>(&link), &size),
        "sniff");
    found = link.sll_pkttype == PACKET_OUTGOING
                ? ""
                : describe(ntohs(link.sll_protocol), {frame.data(), static_cast<std::size_t>(count)});
  }
  std::string all = caught_;
  for (const Descriptor& listener : listeners_) {
    if (is_readable(listener.get())) all += "a caller at a stranger's listener; ";
  }
  return all;
}

}  // namespace postern::test
