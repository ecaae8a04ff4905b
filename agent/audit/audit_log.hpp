// Writes audit records: one JSON object a line.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/audit/audit_sink.hpp"
#include "agent/host/files.hpp"
#include "common/worker/flow_event.hpp"

namespace postern {

// Whose record it is. The agent fills this in: nothing that a worker writes can name a sandbox.
struct Subject {
  std::uint64_t id = 0;  // 0 for the node itself
  std::string name;
  std::string run_id;
  std::string policy_name;
  std::string policy_digest;
  std::string namespace_name;
  std::string uid;
};

// Something that the agent did or found.
struct Note {
  std::string_view layer = "lifecycle";  // or "credential"
  std::string_view action;
  std::string detail;
  std::string_view credential;
  std::string_view lease;
  std::uint64_t count = 0;
};

class AuditLog {
 public:
  AuditLog(std::vector<Descriptor> files, std::string_view node);

  // Numbers records on from where the last agent stopped, as kept in `path`.
  void continue_sequence(const fs::path& path);

  using Observer = std::function<void(const Subject&, const FlowEvent&)>;
  // It is shown each flow's event as that is written, and must not throw.
  void observe(Observer observer) { observer_ = std::move(observer); }

  // Held until flush().
  void write(const Subject& subject, const FlowEvent& event);
  void write(const Subject& subject, const Note& note);
  // A file that takes no more does not stop the caller: its lost records are counted, and reported in it
  // once it does.
  void flush();
  // Why the last flush failed; empty if it did not.
  const std::string& failure() const { return failure_; }

 private:
  class Line;
  Line begin(const Subject& subject, std::chrono::system_clock::time_point time, std::string_view layer);

  std::vector<AuditSink> files_;
  Observer observer_;
  std::string node_;
  std::string boot_id_;
  Descriptor sequence_file_;
  std::uint64_t sequence_ = 0;
  std::string pending_;
  std::uint64_t pending_records_ = 0;
  std::uint64_t lost_records_ = 0;
  std::string failure_;
};

// Opens a log for appending; "-" is standard output. It follows only links that root made, since a
// sandbox may have had the folder as its workspace.
Descriptor open_audit_file(const fs::path& path, gid_t readers);

}  // namespace postern
