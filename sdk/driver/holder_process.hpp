// Starts a holder, from a program whose threads, signals and children are not postern's to change.
#pragma once

#include <sys/types.h>

#include "sdk/driver/protocol.hpp"

namespace postern::harness {

// `name`, from the folder of `program`; with none, from where this library was installed, or else PATH.
fs::path find_program(const std::string& program, std::string_view name);

struct HolderProcess {
  pid_t pid = 0;
  Descriptor socket;
};

HolderProcess start_holder(const fs::path& program);

}  // namespace postern::harness
