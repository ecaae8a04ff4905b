// An event in the form in which the log would give it back.
#pragma once

#include "common/worker/flow_event.hpp"
#include "evidence/audit_record.hpp"

namespace postern {

// `record` gives what an event does not know, such as the sandbox.
void show_as_record(const FlowEvent& event, AuditRecord record, const RecordSink& sink);

}  // namespace postern
