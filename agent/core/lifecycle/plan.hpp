// Works out, from a sandbox's record and its node's settings, what the kernel and the worker are told.
#pragma once

#include <vector>

#include "agent/core/datapath/socket/tables.hpp"
#include "agent/core/lifecycle/record.hpp"

namespace postern {

struct Plan {
  Plan(const Record& record, const NodeSettings& node);

  std::string resolver_version;  // comes first, so that a change while the files are read is noticed
  Configuration configuration;
  Matcher matcher;
  std::vector<TableEntry> tables;
};

// Differs once the resolver that the sandbox's worker should use has changed by itself.
std::string resolver_version_for(const Record& record, const NodeSettings& node);
Limits limits_for(const Record& record, const NodeSettings& node);
std::string upstream_authorities_for(const Record& record, const NodeSettings& node);
bool accepts(const Record& record, const NodeSettings& node, Risk risk);

}  // namespace postern
