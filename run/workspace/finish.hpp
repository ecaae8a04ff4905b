// Ends a run's use of the workspace: disarms the new repositories, and brings back what was done in the old.
// It reads what a sandbox wrote, so it runs confined, as the caller. It can be done again after a crash.
#pragma once

#include "run/workspace/plan.hpp"
#include "run/workspace/report.hpp"

namespace postern::workspace {

// After a crash a private copy may lack files, so no ref is deleted. Returns the repositories whose stores
// hold nothing more of value.
std::vector<Repository> finish(const Plan& plan, bool after_crash, Report& report);

}  // namespace postern::workspace
