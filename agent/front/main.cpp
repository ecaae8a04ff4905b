// postern-front: the control socket or a status server, by the name under which the core starts it.
#include <cstdio>

#include "agent/control/api.hpp"
#include "agent/front/front.hpp"
#include "agent/manager/link/core_socket.hpp"
#include "agent/status/pages.hpp"

namespace postern {
namespace {

// While it lives, the core lets the manager use the paths that root has named.
class Permit {
 public:
  Permit(CoreLink& core, const std::optional<fs::path>& cgroup, const SandboxSettings& settings)
      : core_(core), grant_(core.ask<&core::Permits::grant>(cgroup, paths_in(settings))) {}
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { core_.ask<&core::Permits::withdraw>(grant_); }

 private:
  CoreLink& core_;
  std::uint64_t grant_;
};

Async<Secret> pass_on(CoreLink& core, ManagerLink& manager, ControlOrder order) {
  std::optional<Permit> permit;
  if (const auto* add = std::get_if<request::AddSandbox>(&order))
    permit.emplace(core, add->settings.cgroup, add->settings);
  if (const auto* update = std::get_if<request::UpdateSandbox>(&order))
    permit.emplace(core, std::nullopt, update->change);
  co_return co_await std::visit([&](const auto& request) { return manager.ask_for_json(request); }, order);
}

}  // namespace
}  // namespace postern

int main(int argc, char** argv) {
  using namespace postern;  // NOLINT(google-build-using-namespace)
  const std::string_view name = argc == 1 ? argv[0] : "";
  if (name == kControlName) {
    run_front({.memory_mib = 1024}, [](ManagerLink& manager) {
      static CoreSocket core{Descriptor(kCoreSocket)};
      return serve_http(manager.loop(), Descriptor(kFirstListener),
                        control_api(std::bind_front(pass_on, std::ref(core), std::ref(manager))));
    });
  }
  if (name == kMetricsName || name == kProbesName) {
    run_front({.memory_mib = 64}, [name](ManagerLink& manager) {
      return serve_http(manager.loop(), Descriptor(kFirstListener),
                        status_pages(manager, name == kProbesName));
    });
  }
  std::fputs("postern-front is started by postern, and is of no use by hand\n", stderr);
  return 2;
}
