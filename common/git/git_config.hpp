// Reads and writes the syntax of git's configuration files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::neutral {

struct GitSetting {
  std::string section;  // in lower case, as is the key
  std::optional<std::string> subsection;
  std::string key;
  std::optional<std::string> value;  // none means true

  // As `git config --list` gives it.
  std::string name() const;
};

// Follows no include. Throws Error, with the line, on what git refuses too.
std::vector<GitSetting> parse_git_config(std::string_view text);
std::string format_git_config(const std::vector<GitSetting>& settings);

}  // namespace postern::neutral
