#include "run/leases.hpp"

#include <spdlog/spdlog.h>

namespace postern {
namespace {

constexpr std::chrono::seconds kTimeout{20};

}  // namespace

Sandbox* RunLeases::add(EventLoop& loop, const SandboxSettings& settings,
                        const std::function<bool()>& interrupted) {
  Timer look(loop);
  do {
    try {
      return &node_.add(settings);
    } catch (const StillMinting&) {
      look.start(std::chrono::milliseconds(10), [&] { loop.stop(); });
      loop.run();
    }
  } while (!interrupted());
  return nullptr;
}

RunLeases::~RunLeases() {
  Ledger& ledger = node_.ledger();
  ledger.release_all();
  ledger.settle(kTimeout);
  for (const std::string& lease : ledger.unrevoked())
    spdlog::warn("the lease {} is not revoked yet: the next run will try again", lease);
}

}  // namespace postern
