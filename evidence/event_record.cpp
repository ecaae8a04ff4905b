#include "evidence/event_record.hpp"

#include "agent/manager/audit/json_line.hpp"
#include "common/host/files.hpp"

namespace postern {

void show_as_record(const FlowEvent& event, AuditRecord record, const RecordSink& sink) {
  const std::string time = format_time(event.time);
  const std::string reason = event.reason == Reason::none ? "" : reason_name(event.reason);
  const std::string address = event.address ? event.address->text() : "";
  record.time = time, record.reason = reason, record.address = address;
  record.layer = layer_name(event.layer), record.verdict = verdict_name(event.verdict);
  record.action = action_name(event.action), record.detail = event.detail, record.rule = event.rule;
  record.host = event.host, record.port = event.port, record.protocol = event.protocol;
  record.inbound = event.inbound, record.method = event.method, record.path = event.path;
  record.status = event.status, record.credentials = split(event.credentials, ",");
  record.bytes_out = event.bytes_out, record.bytes_in = event.bytes_in;
  record.pid = event.pid, record.comm = event.comm, record.unchecked = event.unchecked;
  record.operations = split(event.operations, ",");
  sink(record);
}

}  // namespace postern
