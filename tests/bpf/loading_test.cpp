// The verifier takes the programs; and what stays pinned when the kernel refuses one.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <future>

#include "agent/core/datapath/socket/object_loader.hpp"
#include "bpf/layout.h"
#include "common/host/mounts.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

constexpr std::uint32_t kRingBytes = 1U << 16U;

// Maps need only CAP_BPF, but a cgroup's programs need one of these too. Capabilities belong to a thread.
void load_without_network_rights(const fs::path& pins, std::uint32_t ring_bytes) {
  std::async(std::launch::async, [&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, 2> sets{};
    check(::syscall(SYS_capget, &header, sets.data()), "read capabilities");
    sets[0].effective &= ~(CAP_TO_MASK(CAP_NET_ADMIN) | CAP_TO_MASK(CAP_SYS_ADMIN));
    check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
    load_objects(pins, ring_bytes);
  }).get();
}

// It starts no agent, so it also runs on kernels that lack cgroup.kill.
TEST(Loading, EveryCgroupAndDeviceProgramLoads) {
  const fs::path pins = bed().make_folder() / "bpf";
  ensure_on(pins, FileSystem::bpf);
  // Before 5.11 a trie is charged for all that it could hold, so the loader is handed a small one.
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = BPF_F_NO_PREALLOC};
  const Descriptor rules(check(::bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "rules", sizeof(postern_rule_key),
                                                sizeof(postern_rule), 16, &options),
                               "make a map"));
  check(::bpf_obj_pin(rules.get(), (pins / "rules").c_str()), "pin a map");

  const LoadedObjects loaded = load_objects(pins, kRingBytes);
  const BpfObject device = load_device_object(pins, pins, kRingBytes);
  std::vector<const bpf_program*> programs = loaded.programs;
  for (bpf_program* next = nullptr; (next = ::bpf_object__next_program(device.get(), next)) != nullptr;)
    programs.push_back(next);
  for (const bpf_program* program : programs)
    EXPECT_GE(::bpf_program__fd(program), 0) << ::bpf_program__name(program);
  EXPECT_GT(programs.size(), loaded.programs.size());
  discard_directory(pins);
}

TEST(Loading, ARefusedProgramLeavesThePinsAsTheyWere) {
  const fs::path pins = bed().make_folder() / "bpf";
  ensure_on(pins, FileSystem::bpf);
  const auto expect_refusal_changes_nothing = [&](std::uint32_t ring_bytes) {
    const std::vector<std::string> before = list_directory(pins);
    EXPECT_THAT(refusal_of([&] { load_without_network_rights(pins, ring_bytes); }),
                testing::HasSubstr("BPF program load failed"));
    EXPECT_THAT(list_directory(pins), testing::UnorderedElementsAreArray(before));
  };

  expect_refusal_changes_nothing(kRingBytes);
  // A ring left over from that try would have the wrong size.
  EXPECT_EQ(refusal_of([&] { load_objects(pins, 2 * kRingBytes); }), "");
  EXPECT_TRUE(fs::remove(pins / "flows"));
  expect_refusal_changes_nothing(2 * kRingBytes);
  discard_directory(pins);
}

}  // namespace
}  // namespace postern::test
