// The allow-list of git's settings.
#pragma once

#include "common/git/git_config.hpp"

namespace postern::neutral {

// True if the setting is known to run no command, and to bring in no other file.
bool is_harmless(const GitSetting& setting);

}  // namespace postern::neutral
