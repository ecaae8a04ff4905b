// Reads the agent's own service account.
#pragma once

#include "agent/core/daemon/agent_settings.hpp"
#include "agent/core/daemon/requests.hpp"
#include "common/words.hpp"

namespace postern::kubernetes {

// For each request anew, since the kubelet rotates both files.
inline request::Account read_account(const KubernetesSettings& settings) {
  const fs::path& folder = settings.service_account_directory;
  request::Account account{Secret(trim(read_file(folder / "token", 65536)))};
  if (!settings.api_server.starts_with("https://")) return account;
  account.authorities = read_file(folder / "ca.crt");
  // The client would take that to mean the system's.
  if (account.authorities.empty()) throw Error("{} is empty", (folder / "ca.crt").native());
  return account;
}

}  // namespace postern::kubernetes
