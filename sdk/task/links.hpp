// Where links lead in a tree that is only data.
#pragma once

#include <functional>
#include <optional>

#include "sdk/task/tree.hpp"

namespace postern::harness {

// Gives the file at a path, or null.
using FindFile = std::function<const TreeFile*(std::string_view path)>;

// Would some file system take a part of the path for `.git`?
bool names_git_folder(std::string_view path);
// Judges a link at `path` by its text alone, whatever else the tree holds now or later.
bool stays_within(std::string_view path, std::string_view target);
// The path with every link followed. Nothing if it leaves the tree, enters `.git` or loops.
std::optional<std::string> follow_links(std::string_view path, const FindFile& find);

}  // namespace postern::harness
