// Says why a command could not be executed in the sandbox, and which flag fixes it.
#pragma once

#include <string>

#include "run/view.hpp"

namespace postern {

std::string explain_exec_failure(const std::string& command, int error, const View& view, const User& user,
                                 const fs::path& directory, std::string_view search_path);

}  // namespace postern
