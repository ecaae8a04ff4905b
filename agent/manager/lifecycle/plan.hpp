// Works out, from a sandbox's record and its node's settings, what the kernel and the worker are told.
#pragma once

#include <string>

#include "agent/manager/lifecycle/record.hpp"
#include "agent/manager/lifecycle/tables.hpp"

namespace postern {

class CoreLink;

struct Plan {
  Plan(const Record& record, const NodeSettings& node, CoreLink& core);

  std::vector<TableEntry> tables() const;

  std::string resolver_version;  // of the machine's files, if it has read them
  Configuration configuration;
  ConnectionMatcher matcher;
};

// Throws Error, naming the rule, if the sandbox could not be held to its policy.
void require_holdable(const Record& record, const NodeSettings& node, CoreLink& core);
// Whether the sandbox's worker uses the machine's resolver, which can change by itself.
bool follows_machine_resolver(const Record& record, const NodeSettings& node);
Limits limits_for(const Record& record, const NodeSettings& node);
std::string upstream_authorities_for(const Record& record, const NodeSettings& node);
bool accepts(const Record& record, const NodeSettings& node, Risk risk);

}  // namespace postern
