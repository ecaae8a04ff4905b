// A service that makes credentials.
#pragma once

#include "common/providers/list.hpp"
#include "common/providers/session.hpp"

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

#define POSTERN_DECLARE(name) const Provider& name();
POSTERN_PROVIDERS(POSTERN_DECLARE)
#undef POSTERN_DECLARE

// Does the session's job at its provider. The session's report says how that went.
void do_job(Session& session);

}  // namespace postern::minter
