// Reads git's settings outside: which files git trusts, and what git in the sandbox needs of the user's own.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/host/files.hpp"

namespace postern::workspace {

// What git would read settings from or run, under any condition. Any of it may be missing.
struct Trusted {
  std::set<fs::path> files;
  std::set<fs::path> hooks;  // folders. A relative path, here or in `programs`, starts in the work tree
  std::set<fs::path> programs;
};

// Adds a file of settings, with all that it includes. `home` stands for "~".
void add_trusted(const fs::path& settings_file, const fs::path& home, Trusted& trusted);

// The files of a private home, by relative path.
using HomeFiles = std::map<std::string, std::string>;

struct UserSetup {
  Trusted trusted;
  // The user's identity and plain preferences, under their conditions, and their files of ignored names.
  HomeFiles home_files;
};

UserSetup read_user_setup(const fs::path& home);
// Makes git in the sandbox ignore a path, which is relative to its work tree.
void ignore_also(HomeFiles& files, const fs::path& path);

}  // namespace postern::workspace
