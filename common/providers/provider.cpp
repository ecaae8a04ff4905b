#include "common/providers/provider.hpp"

namespace postern::minter {
namespace {

const Provider& provider_of_kind(std::string_view kind) {
#define POSTERN_MATCH(name) \
  if (descriptors::name().kind == kind) return name();
  POSTERN_PROVIDERS(POSTERN_MATCH)
#undef POSTERN_MATCH
  throw Error("there is no provider of the kind {}", kind);
}

void work(Session& session) {
  const Provider& provider = provider_of_kind(session.text("kind"));
  switch (session.job().operation) {
    case JobKind::mint:
      return provider.mint(session);
    case JobKind::renew:
      return provider.renew(session);
    case JobKind::revoke:
      return provider.revoke(session);
  }
}

}  // namespace

void do_job(Session& session) {
  try {
    work(session);
    session.report.succeeded = true;
  } catch (const std::exception& error) {
    session.report.failure = session.without_secrets(error.what());
  }
}

}  // namespace postern::minter
