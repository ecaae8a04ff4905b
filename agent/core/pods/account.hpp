// Reads the agent's own service account.
#pragma once

#include "agent/core/settings.hpp"
#include "common/secret.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {

struct Account {
  Secret token;
  std::string authorities;
};

void json_fields(Account& account, auto& visit) {
  visit("token", account.token), visit("authorities", account.authorities);
}

// For each request anew, since the kubelet rotates both files.
inline Account read_account(const CoreSettings::Kubernetes& settings) {
  const fs::path& folder = settings.account_directory;
  Account account{Secret(trim(read_file(folder / "token", 65536)))};
  if (!settings.uses_tls) return account;
  account.authorities = read_file(folder / "ca.crt");
  // The client would take that to mean the system's.
  if (account.authorities.empty()) throw Error("{} is empty", (folder / "ca.crt").native());
  return account;
}

}  // namespace postern::kubernetes
