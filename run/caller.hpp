// The person who started postern, with the variables that they had before sudo dropped them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "agent/manager/credentials/trust.hpp"

namespace postern {

constexpr uid_t kNobody = 65534;

struct CallerAccount {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;
  fs::path home;  // canonical; empty if there is none
  bool is_behind_sudo = false;
  // That of the sudo process above postern, if this user started it. Otherwise postern's own.
  Environment environment;

  // From postern's own variables, or else from `environment`.
  std::optional<std::string> variable(const std::string& wanted) const;
};

// Throws Error if sudo's variables are malformed.
const CallerAccount& caller_account();

}  // namespace postern
