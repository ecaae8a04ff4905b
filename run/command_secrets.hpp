// The secrets of a run that come from commands: fetched before it starts, and again as they get old.
#pragma once

#include "agent/manager/lifecycle/sandbox.hpp"
#include "run/flags.hpp"
#include "run/secret_command.hpp"

namespace postern {

// Runs the commands whose secrets the policy uses, one at a time, since each may prompt. False if
// `interrupted` says yes meanwhile. Throws Error if one fails.
bool fetch_secrets(const SecretCommands& commands, const Policy& policy, const WrittenPaths& written,
                   const std::function<bool()>& interrupted, Secrets& secrets);

// A secret keeps its value through two failures in a row. At the third it ends, until its command works.
class SecretRefresher {
 public:
  SecretRefresher(EventLoop& loop, const SecretCommands& commands, const WrittenPaths& written,
                  const std::shared_ptr<Sandbox>& sandbox);
  SecretRefresher(const SecretRefresher&) = delete;
  SecretRefresher& operator=(const SecretRefresher&) = delete;
  ~SecretRefresher();

 private:
  class Entry;
  std::vector<std::shared_ptr<Entry>> entries_;
};

}  // namespace postern
