// Finds the repositories that a sandbox could write, and makes its private copies. It runs as the caller.
#pragma once

#include <functional>

#include "agent/manager/credentials/secrets.hpp"
#include "run/workspace/guards.hpp"

namespace postern::workspace {

struct SurveyRequest {
  fs::path home;  // the one that git outside uses
  UserSetup setup;
  std::vector<fs::path> logs;          // masked, so git inside must ignore them
  std::vector<fs::path> secret_files;  // hidden already
  // Would showing this folder show a whole home, or more?
  std::function<bool(const fs::path&)> is_too_wide;
  std::function<bool(const fs::path&)> is_hidden;
  // Is it shared with the sandbox, or above something that is?
  std::function<bool(const fs::path&)> leads_to_shared;
};

struct Survey {
  Plan plan;
  Mounts mounts;
  HomeFiles home_files;
  std::vector<std::string> ssh_prefixes;  // of the remotes and submodules
};

// `survey.plan` comes with its names and its roots. If this throws, it lists what has been made so far.
void make_survey(const SurveyRequest& request, const Secrets& secrets, Survey& survey);

}  // namespace postern::workspace
