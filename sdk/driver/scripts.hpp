// Runs postern's own steps through a Driver.
#pragma once

#include "postern/driver.hpp"

namespace postern::harness {

// A command for `sh`. Whatever comes from elsewhere goes in `arguments`, never in `text`.
std::vector<std::string> script(std::string text, std::vector<std::string> arguments = {});
// Throws Error, as "cannot <action>: <what the command said>", unless its status is 0.
Exit succeed(Driver& driver, const Invocation& invocation, std::string_view action);
// For `more_input`. It keeps a view of the bytes.
std::function<std::string()> in_pieces(std::string_view bytes);

}  // namespace postern::harness
