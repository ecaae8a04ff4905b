#include "cli/doctor.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <functional>

#include "agent/control/client.hpp"
#include "agent/core/datapath/packet/held_device.hpp"
#include "agent/manager/lifecycle/node.hpp"
#include "agent/manager/link/local_core.hpp"
#include "cli/output.hpp"
#include "common/host/mounts.hpp"
#include "common/host/network_namespace.hpp"
#include "common/host/process.hpp"
#include "common/json_codec.hpp"
#include "run/changes.hpp"
#include "run/run_directory.hpp"

namespace postern {
namespace {

enum class Grade : std::uint8_t { ok, warning, failed };

constexpr std::array<std::string_view, 3> json_names(Grade) {
  return {"ok", "warning", "failed"};
}

struct Check {
  std::string name;
  Grade grade = Grade::ok;
  std::string detail;  // when something is lacking, also the fix
};

void json_fields(Check& check, auto& visit) {
  visit("check", check.name), visit("result", check.grade), visit("detail", check.detail);
}

// Distributions backport features, so the version decides nothing: the trial sandbox does.
std::string kernel_release() {
  utsname names{};
  ::uname(&names);
  return fmt::format("Linux {}", names.release);
}

// Does all that `run` does up to starting a command, on a cgroup of its own. Returns the node's status.
NodeStatus try_a_sandbox() {
  const RunDirectory directory;
  Cgroup::make(directory.sandbox_cgroup().parent_path());
  if (!fs::exists(directory.sandbox_cgroup().parent_path() / "cgroup.kill"))
    throw Error(
        "the kernel has no cgroup.kill, so a sandbox could not be ended: install Linux 5.14 or later");
  const Descriptor network_namespace = make_network_namespace();
  EventLoop loop;
  AuditLog audit({}, "");
  LocalCore core(loop, core_settings(directory.node_settings()));
  Node node(loop, directory.node_settings(), core, audit, compile_here);
  run_to_end(loop, node.add({.cgroup = Cgroup::make(directory.sandbox_cgroup()).path(),
                             .network_namespace = path_of(network_namespace.get()),
                             .policy = "{apiVersion: postern.dev/v1alpha1, kind: EgressPolicy, metadata: "
                                       "{name: doctor}, spec: {}}"}));
  return run_to_end(loop, node.status());
}

// Binds the loopback of a namespace of its own, in place of a pod's device.
std::string try_a_device() {
  const RunDirectory directory;
  const CoreSettings node = core_settings(directory.node_settings());
  ensure_on(node.pin_directory, FileSystem::bpf);
  make_directory(node.pin_directory / "maps", 0700);
  HeldDevice device(node, 0);
  device.bind(make_bare_network_namespace(), {.index = 1, .mtu = 1500, .mac = {2}}, 0, 1);
  device.unbind();
  return fmt::format("a pod's device can be held, by {}", has_tcx() ? "tcx" : "tc filters");
}

std::string require(bool holds, std::string fine, std::string_view fix) {
  if (!holds) throw Error("{}", fix);
  return fine;
}

bool file_has(const fs::path& file, std::string_view word) {
  return std::ranges::count(split(try_read_file(file).value_or(""), " \t\n"), word) > 0;
}

bool has_overlay() {
  utsname names{};
  ::uname(&names);
  const std::string modules =
      try_read_file(fmt::format("/lib/modules/{}/modules.dep", names.release)).value_or("");
  return file_has("/proc/filesystems", "overlay") || modules.find("/overlay.ko") != std::string::npos;
}

std::vector<Check> examine(const fs::path& agent_socket) {
  std::vector<Check> checks;
  const auto test = [&](std::string name, Grade if_lacking, const std::function<std::string()>& probe) {
    Check& check = checks.emplace_back(Check{std::move(name)});
    try {
      check.detail = probe();
    } catch (const Error& error) {
      check = {check.name, if_lacking, error.what()};
    }
    return check.grade == Grade::ok;
  };

  test("kernel", Grade::failed, kernel_release);
  const bool cgroups = test("cgroup v2", Grade::failed, [] { return Cgroup::locate("/").native(); });
  const bool root = test("root", Grade::failed, [] {
    return require(::geteuid() == 0, "yes", "run this with sudo to try the kernel");
  });
  const bool worker = test("worker program", Grade::failed, [] {
    return require(::access(worker_program().c_str(), X_OK) == 0, worker_program(),
                   fmt::format("{} is missing: install it beside postern", worker_program().native()));
  });
  NodeStatus trial;
  if (cgroups && root && worker && test("sandbox", Grade::failed, [&] {
        trial = try_a_sandbox();
        return "the programs load and attach, and a confined worker starts";
      })) {
    test("family guard", Grade::warning, [&] {
      return require(
          trial.family_guard, "packet, vsock and other socket families are refused in the kernel",
          "the kernel runs no lsm_cgroup program: with Linux 6.0 or later (on arm64, one that has "
          "DYNAMIC_FTRACE_WITH_DIRECT_CALLS), add bpf to lsm= on its command line. Until then a workload "
          "needs a seccomp filter and no NET_RAW, which `run` sees to");
    });
    test("gVisor and Kata", Grade::warning, try_a_device);
  }
  if (cgroups) {
    test("memory controller", Grade::warning, [] {
      return require(
          file_has(Cgroup::locate("/") / "cgroup.subtree_control", "memory"), "enabled",
          "it is not enabled in cgroup v2, so only RLIMIT_DATA limits a worker: boot with the unified "
          "hierarchy, and write +memory to the root's cgroup.subtree_control");
    });
  }
  test("overlay", Grade::warning, [] {
    return require(has_overlay(), "available",
                   "`run` needs it to cut off the host's Unix sockets: install the overlay module");
  });
  test("public roots", Grade::warning, [] {
    return require(!public_roots().empty(), "found",
                   "no origin will verify without --upstream-ca: install ca-certificates");
  });
  test("agent", Grade::warning, [&] {
    const auto status = decode_json<NodeStatus>(ask_agent(agent_socket, {"GET", "/v1/status"}));
    return require(status.healthy, fmt::format("healthy, with {} sandboxes", status.sandboxes.size()),
                   "it is degraded: see `postern status`");
  });
  return checks;
}

}  // namespace

int run_doctor(const fs::path& agent_socket, bool json) {
  const std::vector<Check> checks = examine(agent_socket);
  if (json) {
    print_json(encode_json(checks));
  } else {
    std::vector<std::vector<std::string>> rows;
    rows.reserve(checks.size());
    for (const Check& check : checks) {
      rows.push_back({std::string(json_names(check.grade).at(static_cast<std::size_t>(check.grade))),
                      check.name, check.detail});
    }
    print_table(rows);
  }
  return std::ranges::count(checks, Grade::failed, &Check::grade) > 0 ? 1 : 0;
}

}  // namespace postern
