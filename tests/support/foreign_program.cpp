#include "tests/support/foreign_program.hpp"

#include <arpa/inet.h>
#include <bpf/bpf.h>

#include <array>
#include <cstring>

#include "common/error.hpp"

namespace postern::test {

void attach_foreign_program(const Cgroup& cgroup, std::uint16_t port, bool shares) {
  const std::array<bpf_insn, 5> code{{
      {BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, offsetof(bpf_sock_addr, user_port), 0},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1},
      {BPF_JMP | BPF_JNE | BPF_K, BPF_REG_2, 0, 1, htons(port)},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0},
      {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
  }};
  bpf_prog_load_opts options;
  std::memset(&options, 0, sizeof options);
  options.sz = sizeof options;
  options.expected_attach_type = BPF_CGROUP_INET4_CONNECT;
  const Descriptor program(check(
      ::bpf_prog_load(BPF_PROG_TYPE_CGROUP_SOCK_ADDR, "foreign", "GPL", code.data(), code.size(), &options),
      "load a program"));
  check(
      ::bpf_prog_attach(program.get(), cgroup.fd(), BPF_CGROUP_INET4_CONNECT, shares ? BPF_F_ALLOW_MULTI : 0),
      "attach a program");
}

}  // namespace postern::test
