// Finds the programs on the caller's PATH that lie in their home, and the little else there that those need.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent/manager/credentials/trust.hpp"

namespace postern {

class WrittenPaths;
struct User;

constexpr std::string_view kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

struct HomeTools {
  std::set<fs::path> shown;  // canonical files and folders
  std::map<fs::path, fs::path> links;
  std::vector<fs::path> folders;  // for the sandbox's PATH
  Environment variables;
};

// A loose script may hold a secret, so it is shown only if it is the `command`. An account other than the
// caller's gets nothing, unless only the caller's home has the command.
HomeTools find_home_tools(const WrittenPaths& written, const User& user, const std::string& command);

// The words after a script's "#!"; none for any other file. The path must be canonical.
std::vector<std::string> read_shebang(const fs::path& file);

}  // namespace postern
