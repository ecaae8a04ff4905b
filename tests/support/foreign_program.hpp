// Another product's connect4 program, on a cgroup of the test's.
#pragma once

#include <cstdint>

#include "common/host/cgroup.hpp"

namespace postern::test {

// It refuses connections to `port`. Without `shares`, it admits no program below it. It lasts as long as
// the cgroup.
void attach_foreign_program(const Cgroup& cgroup, std::uint16_t port, bool shares);

}  // namespace postern::test
