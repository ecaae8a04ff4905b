// The runtimes that give a sandbox a network stack of its own, so that the host sees frames and no sockets.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace postern {

enum class Stack : std::uint8_t { gvisor, kata };

constexpr std::array<std::string_view, 2> json_names(Stack) {
  return {"gvisor", "kata"};
}

}  // namespace postern
