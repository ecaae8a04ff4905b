// The flags that choose records, from logs or from this node's live state.
#pragma once

#include "cli/commands.hpp"
#include "evidence/record_filter.hpp"

namespace postern {

struct RecordFlags {
  AgentLocation agent;
  Texts logs, sandboxes, namespaces, nodes, instances, hosts, ports, destinations;
  Texts processes, rules, credentials, operations, verdicts, reasons;
  Text since, until;

  void add_filter_flags(const Command& command);
  // Those, --from, and where the agent is.
  void add_flags(const Command& command);
  RecordFilter filter() const;
  // Streams every record that passes the filters, each once. It shows progress on a terminal, and warns of
  // lines that it cannot read. Throws Error if there is nothing to read.
  void read(const RecordSink& sink) const { read(filter(), sink, {}); }
  // `on_loss` gets the reports of loss that do not pass `wanted`, and yet bear on what does.
  void read(const RecordFilter& wanted, const RecordSink& sink, const RecordSink& on_loss) const;
};

}  // namespace postern
