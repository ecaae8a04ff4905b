// The audit log of one `postern run`, and the finishing of one that a killed run or a full disk left.
#pragma once

#include "agent/manager/audit/audit_log.hpp"
#include "agent/manager/lifecycle/settings.hpp"

namespace postern {

class RunLog {
 public:
  // With a folder for run records among the options, the first of `files` is the log beside that. Only a
  // log that no other run shares may have a `rotation`.
  RunLog(const NodeSettings& node, std::vector<Descriptor> files, const AuditOptions& options,
         std::optional<Rotation> rotation = {});
  RunLog(const RunLog&) = delete;
  RunLog& operator=(const RunLog&) = delete;
  ~RunLog();

  AuditLog& audit() { return audit_; }

 private:
  fs::path will_;
  AuditLog audit_;
};

// For a run that has no process left: writes what its log and its run record lack. False if that should be
// tried again later. It prints nothing, since the caller may be another user's run.
bool finish_run_log(const NodeSettings& node);

}  // namespace postern
