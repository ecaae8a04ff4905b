// Recognises git's folders, and decides what must go from them. It runs no git, and changes nothing.
#pragma once

#include "sdk/neutralize/cursor.hpp"
#include "sdk/neutralize/remedy.hpp"

namespace postern::neutral {

// Where a folder stands in a repository's own folder. `content` holds copies of the user's files.
enum class GitZone : std::uint8_t { none, top, hooks, old_remotes, refs, logs, content, other };

// A folder's zone follows from its name, and then from what it holds: a repository can have any name.
GitZone zone_below(GitZone zone, const Entry& folder);
GitZone zone_on_entering(const Cursor& folder, GitZone zone, const std::vector<Entry>& entries);
// None if the entry may stay as it is.
std::optional<Remedy> judge_for_git(const Cursor& folder, GitZone zone, const Entry& entry);
// A branch may be called "agents.md".
bool is_git_reference(const Cursor& folder, GitZone zone, const Entry& entry);

}  // namespace postern::neutral
