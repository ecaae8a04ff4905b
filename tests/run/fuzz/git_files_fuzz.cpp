// The input is a file's name in a git folder, a line feed, and its content. What is admitted is admitted
// again unchanged, and stays inside the git folder.
#include <cassert>
#include <cstdint>

#include "run/workspace/git_files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace workspace = postern::workspace;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string_view name = text.substr(0, text.find('\n'));
  const std::string_view content = text.substr(std::min(name.size() + 1, size));

  const auto stays_inside = [](std::string_view path) {
    const workspace::Role role = workspace::role_of(path);
    return role == workspace::Role::foreign || role == workspace::Role::scratch ||
           workspace::is_valid_index_path(path);
  };
  assert(stays_inside(name));
  if (workspace::is_object_file(name))
    assert(name.starts_with("objects/") || name.starts_with("lfs/objects/"));
  if (const auto safe = workspace::safe_content(name, content)) {
    assert(workspace::safe_content(name, *safe) == safe);
    if (name == "sequencer/todo") assert(('\n' + *safe).find("\nexec ") == std::string::npos);
  }
  const auto refs = workspace::parse_packed_refs(content);
  for (const auto& [ref, value] : refs) assert(stays_inside(ref));
  assert(workspace::parse_packed_refs(workspace::without_packed_refs(content, refs)).empty());
  return 0;
}
