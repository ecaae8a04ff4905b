// A service that makes credentials.
#pragma once

#include <string_view>

#include "agent/minter/session.hpp"

namespace postern::minter {

// Each call leaves its result in the session's report, or throws Error.
class Provider {
 public:
  Provider() = default;
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  virtual ~Provider() = default;

  virtual void mint(Session& session) const = 0;
  // Extends the grant. One that cannot be extended is replaced by a new mint.
  virtual void renew(Session& session) const { session.report.grant.renewable = false; }
  // Succeeds too if there is nothing left to revoke.
  virtual void revoke(Session& session) const = 0;
};

const Provider& litellm();
const Provider& github_app();
const Provider& vault();
const Provider& oauth2();

inline const Provider& provider_of_kind(std::string_view kind) {
  if (kind == "litellm") return litellm();
  if (kind == "githubApp") return github_app();
  if (kind == "vault") return vault();
  if (kind == "oauth2") return oauth2();
  throw Error("there is no provider of the kind {}", kind);
}

}  // namespace postern::minter
