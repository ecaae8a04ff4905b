// The variables and the open files with which a command under `postern run` starts.
#pragma once

#include <string>
#include <vector>

#include "agent/manager/credentials/secrets.hpp"
#include "agent/manager/credentials/trust.hpp"
#include "run/home_tools.hpp"
#include "run/user.hpp"

namespace postern {

// Would a variable with this value show that secret?
bool shows_secret(std::string_view value, std::string_view secret);

// `requested` is each NAME or NAME=VALUE of --env, and `shared` each path of --ro. Throws Error on a
// variable that is not set, or that would show the sandbox a secret.
Environment command_environment(const User& user, const Policy& policy, const Secrets& secrets,
                                const std::vector<std::string>& requested,
                                const std::vector<fs::path>& shared, const HomeTools& tools = {});

// Makes standard input, output and error safe to inherit, or throws Error.
void prepare_standard_files(const std::vector<fs::path>& secret_files);

}  // namespace postern
