// Which files of a git folder a sandbox may write for git outside, and with what in them. It touches no file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace postern::workspace {

// Names are relative to the git folder.
enum class Role : std::uint8_t {
  ref,
  log,
  index,
  settings,
  state,    // of a merge, a rebase or the like
  scratch,  // nothing depends on it
  foreign,  // a hook, or something unknown
};

Role role_of(std::string_view name);
// For a folder at the top of a git folder. Others belong to tools such as git-crypt, or are work trees.
bool is_gits_own_folder(std::string_view name);
// The content, less what would run a command. Nothing if the whole file must go.
std::optional<std::string> safe_content(std::string_view name, std::string_view content);

// SHA-1 or SHA-256, in hex.
bool is_object_name(std::string_view text);
// Is it a loose object, a part of a pack, or an object of Git LFS?
bool is_object_file(std::string_view name);
// Would git itself put this path in an index? It checks when it adds a path, and not when it checks one out.
bool is_valid_index_path(std::string_view path);

// Each ref, with what its loose file would hold.
std::map<std::string, std::string> parse_packed_refs(std::string_view text);
std::string without_packed_refs(std::string_view text, const std::map<std::string, std::string>& refs);

}  // namespace postern::workspace
