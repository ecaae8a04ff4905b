// Makes text safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// Letters of any script stay, so that a path can be copied from a message. Control characters, invisible
// ones and broken UTF-8 become \xNN.
std::string for_terminal(std::string_view text);

}  // namespace postern
