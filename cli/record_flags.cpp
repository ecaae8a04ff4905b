#include "cli/record_flags.hpp"

#include "agent/control/agent_settings.hpp"
#include "evidence/live_flows.hpp"
#include "evidence/log_reader.hpp"
#include "run/run_directory.hpp"

namespace postern {

void RecordFlags::add_filter_flags(const Command& command) {
  command.repeated("--sandbox", "NAME", sandboxes,
                   "Only this sandbox: its name, NS/NAME, ID or run ID; * is any text");
  command.repeated("-n,--namespace", "NAME", namespaces, "Only this namespace");
  command.repeated("--node", "NAME", nodes, "Only this node");
  command.repeated("--instance", "NODE/BOOT/ID", instances,
                   "Only the sandbox with this node, boot ID and ID");
  command.repeated("--host", "HOST|CIDR", hosts, "Only this name, *.NAME, **.NAME, address or range");
  command.repeated("--port", "PORT", ports, "Only this port");
  command.repeated("--destination", "TEXT", destinations,
                   "Only this destination, exactly as flows prints it");
  command.repeated("--process", "NAME", processes, "Only this process; - is none");
  command.repeated("--rule", "NAME", rules, "Only what this rule decided; - is none");
  command.repeated("--credential", "NAME", credentials, "Only what carried this credential; - is none");
  command.repeated("--operation", "KIND:NAME", operations,
                   "Only requests that did this, such as tool:search; * is any text");
  command.repeated("--verdict", "VERDICT", verdicts,
                   "Only allow, deny or would-deny; or failed, after an allow");
  command.repeated("--reason", "NAME", reasons, "Only this reason, such as resolve-failed or allowed");
  command.once("--since", "TIME", since, "From this time, or this long ago, as in 15m");
  command.once("--until", "TIME", until, "Before this time");
}

void RecordFlags::add_flags(const Command& command) {
  command.several("--from", "FILE", logs,
                  "Read these audit logs, not this node's live state; - is standard input");
  add_filter_flags(command);
  agent.add_flags(command);
}

RecordFilter RecordFlags::filter() const {
  RecordFilter filter;
  filter.sandboxes = sandboxes, filter.namespaces = namespaces, filter.credentials = credentials;
  filter.nodes = nodes, filter.instances = instances, filter.destinations = destinations;
  filter.processes = processes, filter.rules = rules, filter.reasons = reasons,
  filter.operations = operations;
  for (const std::string& host : hosts) filter.add_host(host);
  for (const std::string& port : ports) filter.add_port(port);
  for (const std::string& list : verdicts) {
    for (const std::string_view verdict : split(list, ",")) filter.add_verdict(verdict);
  }
  const auto now = std::chrono::system_clock::now();
  if (since) filter.since = read_moment(*since, now);
  if (until) filter.until = read_moment(*until, now);
  return filter;
}

void RecordFlags::read(const RecordFilter& wanted, const RecordSink& sink, const RecordSink& on_loss) const {
  const RecordSink filtered = [&](const AuditRecord& record) {
    if (wanted.passes(record)) {
      sink(record);
    } else if (on_loss && wanted.is_touched_by_loss(record)) {
      on_loss(record);
    }
  };
  if (!logs.empty()) return read_logs(logs, filtered);
  if (::geteuid() != 0)
    throw Error("only root can read this node's live state: use sudo, or pass --from LOG");
  AgentSettings settings = agent.settings();
  complete(settings);
  bool found = read_live_flows(settings.node, filtered);
  if (!agent.state_directory && !agent.settings_file) {
    for (const NodeSettings& run : present_runs()) found = read_live_flows(run, filtered) || found;
  }
  if (!found) {
    throw Error(
        "nothing is pinned at {}: no agent or `postern run` has a sandbox here. To read a log, pass --from "
        "LOG",
        settings.node.pin_directory.native());
  }
}

}  // namespace postern
