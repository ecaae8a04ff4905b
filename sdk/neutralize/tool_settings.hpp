// Judges the files that have everyday uses, and can also hold an agent tool's settings.
#pragma once

#include "sdk/neutralize/cursor.hpp"
#include "sdk/neutralize/remedy.hpp"

namespace postern::neutral {

// Renames the variables of a `.env` file that would steer a tool. None if it has no such variable.
std::optional<Remedy> disarm_variables(std::string_view text);
// None if the entry may stay as it is. `parent` is the entry of `folder`.
std::optional<Remedy> judge_tool_settings(const Cursor& folder, const Entry& parent, const Entry& entry);

}  // namespace postern::neutral
