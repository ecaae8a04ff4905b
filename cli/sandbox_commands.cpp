#include "cli/sandbox_commands.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "agent/control/client.hpp"
#include "agent/manager/audit/json_line.hpp"
#include "cli/control_sockets.hpp"
#include "cli/output.hpp"
#include "common/host/cgroup.hpp"
#include "common/json_codec.hpp"

namespace postern {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string state_of(const SandboxStatus& sandbox) {
  if (sandbox.learning) return "LEARNING";
  return std::string(json_names(sandbox.phase).at(static_cast<std::size_t>(sandbox.phase)));
}

std::string health_of(const SandboxStatus& sandbox) {
  if (!sandbox.healthy) return "DEGRADED";
  return sandbox.risks.empty() ? "healthy" : "risk accepted";
}

template <typename Numbers>
std::string pairs(const Numbers& numbers) {
  std::vector<std::string> parts;
  parts.reserve(numbers.size());
  for (const auto& [name, value] : numbers) parts.push_back(fmt::format("{}={}", name, value));
  return fmt::format("{}", fmt::join(parts, " "));
}

void add_concerns(Rows& rows, const SandboxStatus& sandbox, const std::string& prefix) {
  if (sandbox.learning)
    rows.push_back(
        {"LEARN MODE", prefix + "NOT ENFORCED: every public destination is open, and only recorded"});
  for (const std::string& problem : sandbox.problems) rows.push_back({"problem", prefix + problem});
  for (const Finding& finding : sandbox.risks) {
    rows.push_back({finding.accepted ? "accepted risk" : "RISK",
                    fmt::format("{}{}: {}", prefix, risk_name(finding.risk), finding.detail)});
  }
}

void print_sandbox(const SandboxStatus& sandbox) {
  Rows rows{{"name", sandbox.name},
            {"id", std::to_string(sandbox.id)},
            {"cgroup", sandbox.cgroup},
            {"state", state_of(sandbox)},
            {"health", health_of(sandbox)}};
  if (!sandbox.run_id.empty()) rows.push_back({"run", sandbox.run_id});
  if (sandbox.phase == Phase::serving) {
    rows.push_back({"policy", fmt::format("{} ({})", sandbox.policy_name, sandbox.policy_digest)});
    if (!sandbox.credentials.empty())
      rows.push_back({"credentials", fmt::format("{}", fmt::join(sandbox.credentials, ", "))});
    if (!sandbox.leases.empty()) rows.push_back({"leases", pairs(sandbox.leases)});
    for (const auto& [rule, by, until] : sandbox.grants.value_or(std::vector<GrantedRule>())) {
      const std::string end = format_time(std::chrono::system_clock::from_time_t(until));
      rows.push_back({"grant", fmt::format("{}, by {}{}", rule, by, until == 0 ? "" : ", until " + end)});
    }
    rows.push_back({"trust bundle", sandbox.trust_directory / "ca-bundle.pem"});
    rows.push_back({"variables", sandbox.trust_directory / "environment"});
    rows.push_back(
        {"worker", fmt::format("{}, restarted {} times",
                               sandbox.worker_pid ? fmt::format("process {}", *sandbox.worker_pid) : "none",
                               sandbox.worker_restarts)});
    if (sandbox.draining_pid)
      rows.push_back({"old worker", fmt::format("process {}, finishing its flows", *sandbox.draining_pid)});
    rows.push_back({"limits", pairs(sandbox.limits)});
  }
  rows.push_back({"counters", pairs(sandbox.counters)});
  add_concerns(rows, sandbox, "");
  print_table(rows);
}

void print_list(const std::vector<SandboxStatus>& sandboxes) {
  Rows rows{{"NAME", "ID", "STATE", "HEALTH", "POLICY", "CGROUP"}};
  for (const SandboxStatus& sandbox : sandboxes) {
    rows.push_back({sandbox.name, std::to_string(sandbox.id), state_of(sandbox), health_of(sandbox),
                    sandbox.policy_name.empty() ? "-" : sandbox.policy_name, sandbox.cgroup});
  }
  print_table(rows);
}

void print_node(const NodeStatus& node) {
  Rows rows{
      {"node", node.name},
      {"agent", fmt::format("version {}, process {}", node.version, node.pid)},
      {"health", node.healthy ? "healthy" : "DEGRADED"},
      {"family guard", node.family_guard ? "on" : "off: workloads need a seccomp filter, and no NET_RAW"},
      {"worker memory", node.memory_controller ? "limited by cgroup" : "limited by RLIMIT_DATA alone"},
      {"pins", node.pin_directory}};
  for (const std::string& problem : node.problems) rows.push_back({"problem", problem});
  for (const SandboxStatus& sandbox : node.sandboxes) add_concerns(rows, sandbox, sandbox.name + ": ");
  print_table(rows);
  fmt::print("\n");
  print_list(node.sandboxes);
}

void print_removal(const SandboxStatus& sandbox) {
  print_table(
      {{sandbox.phase == Phase::gone
            ? fmt::format("{} is removed", sandbox.name)
            : fmt::format("{} is closed: its cgroup still has processes, and they are denied everything "
                          "until it is empty. --force sets them free",
                          sandbox.name)}});
}

// systemd puts an underscore before a name that could be taken for a controller's file.
Cgroup cgroup_of_own_unit(const std::string& unit) {
  for (fs::path path = Cgroup::own().path(); path.has_relative_path(); path = path.parent_path()) {
    if (path.filename() == unit || path.filename() == "_" + unit) return Cgroup::open(path);
  }
  throw Error("this is not a process of {}: run it from the unit's ExecCondition=", printable(unit));
}

AgentCommands for_sandbox(const AgentCommands& agent, const std::string& sandbox) {
  return {ControlSockets{agent.socket, agent.with_runs}.serving(sandbox), agent.json};
}

template <typename Reply>
Reply present(const AgentCommands& agent, const ControlRequest& request, void (*print)(const Reply&)) {
  const std::string body = ask_agent(agent.socket, request);
  Reply reply = decode_json<Reply>(body);
  agent.json ? print_json(body) : print(reply);
  return reply;
}

}  // namespace

int AgentCommands::add(const SandboxSettings& settings) const {
  present(*this, {"POST", kSandboxesRoute, encode_json(settings)}, print_sandbox);
  return 0;
}

int AgentCommands::add_unit(const std::string& unit, SandboxSettings settings) const {
  const Cgroup cgroup = cgroup_of_own_unit(unit);
  settings.cgroup = cgroup.path();
  if (!settings.name) settings.name = unit;
  try {
    ask_agent(socket, {"DELETE", route_of(std::to_string(cgroup.id()))});
  } catch (const Error&) {
    // There is one only if a process outlived the last stop. Any other cause fails the next request too.
  }
  return add(settings);
}

int AgentCommands::list() const {
  std::vector<SandboxStatus> all;
  for (ServedSandbox& sandbox : ControlSockets{socket, with_runs}.sandboxes())
    all.push_back(std::move(sandbox.status));
  json ? print_json(encode_json(all)) : print_list(all);
  return 0;
}

int AgentCommands::show(const std::string& sandbox) const {
  present(for_sandbox(*this, sandbox), {"GET", route_of(sandbox)}, print_sandbox);
  return 0;
}

int AgentCommands::update(const std::string& sandbox, SandboxSettings change) const {
  const AgentCommands server = for_sandbox(*this, sandbox);
  // A run looks whether its sandbox could have written these files.
  if (server.socket != socket) {
    if (change.policy_source) change.policy_source = fs::absolute(*change.policy_source);
    if (change.other_policies) {
      for (auto& other : *change.other_policies) other.source = fs::absolute(other.source);
    }
  }
  const ControlRequest request{"PATCH", route_of(sandbox), encode_json(change)};
  // An empty one is still sent: it clears the mark that a repair leaves on a sandbox's health.
  present(server, request, print_sandbox);
  if (request.body == encode_json(SandboxSettings{}))
    spdlog::info("nothing was asked to change, so {} keeps its settings: see --help", sandbox);
  return 0;
}

int AgentCommands::remove(const std::string& sandbox, bool force) const {
  present(for_sandbox(*this, sandbox), {"DELETE", route_of(sandbox, "", force)}, print_removal);
  return 0;
}

int AgentCommands::replace_workers(const std::string& sandbox, bool force) const {
  std::vector<std::string> names{sandbox};
  if (sandbox.empty()) {
    names.clear();
    for (const auto& one :
         decode_json<std::vector<SandboxStatus>>(ask_agent(socket, {"GET", kSandboxesRoute}))) {
      if (one.phase == Phase::serving) names.push_back(one.name);
    }
  }
  std::vector<SandboxStatus> replaced;
  for (const std::string& name : names) {
    try {
      replaced.push_back(
          decode_json<SandboxStatus>(ask_agent(socket, {"POST", route_of(name, "/replace-worker", force)})));
    } catch (const Error& error) {
      spdlog::error("{}", error.what());
    }
  }
  json ? print_json(encode_json(replaced)) : print_list(replaced);
  return replaced.size() == names.size() ? 0 : 1;
}

int AgentCommands::status() const {
  return present(*this, {"GET", "/v1/status"}, print_node).healthy ? 0 : 1;
}

}  // namespace postern
