#include "sdk/task/strays.hpp"

#include "common/host/files.hpp"
#include "sdk/driver/scripts.hpp"

namespace postern::harness {

std::set<std::string> list_stray_places(const Task& task, Driver& driver) {
  // With no transport, git runs nothing that the command has put in its settings.
  constexpr const char* kList = R"(
    list() { shown=$1; for path in "$2"/*; do [ ! -e "$path" ] || printf '%s\000' "$shown${path##*/}"; done; }
    list ../ ..
    list ../task/ ../task
    [ -z "$1" ] || list '~/' "$HOME"
    [ -n "$2" ] || list '' .
    export GIT_DIR=.git GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1
    for ref in $(git for-each-ref --no-merged HEAD '--format=%(refname)' refs/heads refs/stash); do
      printf '%s\000' ".git/$ref"
    done)";
  const bool has_own_home = task.sandbox.tier != Tier::l1;
  const Exit exit =
      succeed(driver,
              {.command = script(kList, {has_own_home ? "yes" : "", task.repository ? "yes" : ""}),
               .deadline = task.setup_limit},
              "list the sandbox's other files");
  const std::vector<std::string_view> paths = split(exit.output, {"\0", 1});
  return {paths.begin(), paths.end()};
}

}  // namespace postern::harness
