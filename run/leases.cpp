#include "run/leases.hpp"

#include <spdlog/spdlog.h>

namespace postern {
namespace {

constexpr std::chrono::seconds kTimeout{20};

}  // namespace

RunLeases::~RunLeases() {
  Ledger& ledger = node_.ledger();
  ledger.release_all();
  // The run's own loop has stopped for good.
  EventLoop loop;
  run_to_end(loop, ledger.settle(kTimeout));
  for (const std::string& lease : ledger.unrevoked())
    spdlog::warn("the lease {} is not revoked yet: the next run will try again", lease);
}

}  // namespace postern
