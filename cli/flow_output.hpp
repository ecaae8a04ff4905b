// Prints flows as a table, and records as they come.
#pragma once

#include "evidence/flow_table.hpp"

namespace postern {

void print_flows(const FlowTable& table, bool json);
// One line.
void print_record(const AuditRecord& record, bool json, bool colour);

}  // namespace postern
