// Fuzzes the device programs in the kernel: it damages good frames, and compares each verdict with its own
// reading.
#include <bpf/bpf.h>
#include <gtest/gtest.h>

#include <random>

#include "agent/core/datapath/packet/held_device.hpp"
#include "agent/core/datapath/socket/programs.hpp"
#include "common/host/network_namespace.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using Frame = std::vector<std::uint8_t>;

constexpr std::uint32_t kMark = 77;
constexpr int kTcRedirect = 7;

struct Flow {
  Endpoint from;
  Endpoint to;
  std::uint8_t protocol = 0;
};

Frame frame_of(const Flow& flow) {
  const bool v4 = flow.to.address.is_v4();
  Frame frame(12, 2);
  const auto add = [&](std::initializer_list<int> bytes) {
    frame.insert(frame.end(), bytes.begin(), bytes.end());
  };
  v4 ? add({8, 0, 0x45, 0, 0, 40, 0, 0, 0, 0, 64, flow.protocol, 0, 0})
     : add({0x86, 0xdd, 0x60, 0, 0, 0, 0, 20, flow.protocol, 64});
  for (const Endpoint& end : {flow.from, flow.to})
    frame.insert(frame.end(), end.address.bytes.end() - (v4 ? 4 : 16), end.address.bytes.end());
  add({flow.from.port >> 8, flow.from.port & 255, flow.to.port >> 8, flow.to.port & 255});
  add({0, 0, 0, 1, 0, 0, 0, 0, 0x50, 0x10, 255, 255, 0, 0, 0, 0});
  return frame;
}

// Nothing unless it is plain TCP or UDP.
std::optional<Flow> flow_in(const Frame& frame) {
  const auto word = [&](std::size_t at) {
    return static_cast<std::uint16_t>(frame[at] << 8 | frame[at + 1]);
  };
  const bool v4 = word(12) == 0x0800;
  const std::size_t size = v4 ? 4 : 16;
  const std::size_t ports = v4 ? 34 : 54;
  if (frame.size() < ports + 8) return std::nullopt;
  if (v4 ? frame[14] != 0x45 || (word(20) & 0x3fff) != 0 : word(12) != 0x86dd || frame[14] >> 4 != 6)
    return std::nullopt;
  Flow flow{at("0.0.0.0", word(ports)), at("0.0.0.0", word(ports + 2)), frame[v4 ? 23 : 20]};
  std::copy_n(&frame[ports - 2 * size], size, flow.from.address.bytes.end() - size);
  std::copy_n(&frame[ports - size], size, flow.to.address.bytes.end() - size);
  if (flow.from.address.is_v4() != v4 || flow.to.address.is_v4() != v4) return std::nullopt;
  if (flow.protocol == IPPROTO_UDP || (flow.protocol == IPPROTO_TCP && frame.size() >= ports + 20))
    return flow;
  return std::nullopt;
}

bool is_allowed(const Endpoint& local, const Endpoint& remote, std::uint8_t protocol) {
  const bool v4 = remote.address.is_v4();
  return local.address == at(v4 ? kInside : kInside6, 0).address &&
         (local.port < 11000 || local.port > 15999) &&
         remote == at(v4 ? kOrigin : kOrigin6, protocol == IPPROTO_TCP ? 80 : 90);
}

Frame damaged(Frame frame, std::mt19937& random) {
  for (unsigned changes = random() % 4; changes > 0; --changes) {
    std::uint8_t& byte = frame[12 + random() % (frame.size() - 12)];
    byte = random() % 2 != 0 ? random() : byte ^ (1U << random() % 8);
  }
  if (random() % 4 == 0) frame.resize(14 + random() % 80, random());
  return frame;
}

TEST(FrameFuzz, OnlyPlainFramesOfAllowedFlowsPass) {
  const Agent agent;
  const std::string hosts = fmt::format("cidrs: [{}/32, '{}/128']", kOrigin, kOrigin6);
  const std::uint64_t id =
      agent
          .add({.policy = policy_with(fmt::format(
                    "egress: [{{{0}, ports: [80]}}, {{{0}, ports: [90], protocol: udp}}]", hosts))})
          .status.id;
  const CoreSettings node = core_settings(
      NodeSettings{.state_directory = bed().make_folder(), .pin_directory = agent.state / "bpf"});
  postern_sandbox record{};
  ASSERT_EQ(::bpf_map_lookup_elem(open_pinned_map(node.pin_directory, "sandboxes").get(), &id, &record), 0);
  HeldDevice device(node, 0);
  device.bind(
      make_bare_network_namespace(),
      {.index = 1, .mtu = 1500, .mac = {2}, .v4 = Address::parse(kInside), .v6 = Address::parse(kInside6)}, 0,
      kMark);
  device.write(record);
  const auto program = [](const TcHook& hook) {
    return Descriptor(::bpf_prog_get_fd_by_id(hook.attached()));
  };
  const Namespaces& spaces = device.namespaces();
  const Descriptor to_wire =
      program({&spaces.dial, POSTERN_INNER_END(device.binding().dial), false, "to_wire"});
  const Descriptor from_wire = program({&spaces.pod, 1, false, "from_wire"});

  std::mt19937 random(1);
  std::array<int, 2> seen{};
  for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
    const bool v4 = random() % 2 != 0;
    const bool tcp = random() % 2 != 0;
    const bool inbound = random() % 2 != 0;
    Flow good{at(v4 ? kInside : kInside6, 16000), at(v4 ? kOrigin : kOrigin6, tcp ? 80 : 90),
              static_cast<std::uint8_t>(tcp ? IPPROTO_TCP : IPPROTO_UDP)};
    if (inbound) std::swap(good.from, good.to);
    const Frame frame = damaged(frame_of(good), random);
    __sk_buff context{};
    bpf_test_run_opts run{.sz = sizeof run,
                          .data_in = frame.data(),
                          .data_size_in = static_cast<__u32>(frame.size()),
                          .ctx_out = &context,
                          .ctx_size_out = sizeof context};
    // Newer kernels run no program on a frame that ends within its IP header.
    if (::bpf_prog_test_run_opts((inbound ? from_wire : to_wire).get(), &run) != 0) continue;

    const std::optional<Flow> flow = flow_in(frame);
    bool expected =
        flow && is_allowed(inbound ? flow->to : flow->from, inbound ? flow->from : flow->to, flow->protocol);
    // Nobody may call the sandbox, not even from a port that it may dial.
    if (expected && inbound && flow->protocol == IPPROTO_TCP) expected = (frame[v4 ? 47 : 67] & 0x12) != 0x02;
    EXPECT_EQ(inbound ? context.mark == kMark : run.retval == kTcRedirect, expected)
        << testing::PrintToString(frame);
    ++seen[expected];
  }
  device.unbind();
  EXPECT_GT(seen[0], 5000);
  EXPECT_GT(seen[1], 5000);
}

}  // namespace
}  // namespace postern::test
