// What the core knows of the node's settings. Only root sets them, and the manager cannot change them.
#pragma once

#include <chrono>
#include <optional>

#include "agent/core/files/run_folder.hpp"
#include "common/address.hpp"
#include "common/host/log.hpp"

namespace postern {

struct CoreSettings {
  struct Kubernetes {
    fs::path kubelet_directory;
    fs::path cgroup_root;       // empty: it is searched for
    fs::path node_resolv_conf;  // likewise
    fs::path account_directory;
    bool uses_tls = true;  // to the API server
    Endpoint probes;
  };

  fs::path state_directory;
  fs::path pin_directory;
  fs::path worker_cgroup;
  std::uint32_t event_bytes = 0;
  std::size_t shared_table_entries = 0;
  fs::path fingerprint_key_file;
  bool is_run = false;  // the core and the manager are one process, which is root's

  // The rest is only for the node agent.
  std::vector<std::string> issuer_keys;  // their paths, as fnmatch() patterns
  fs::path socket;
  fs::path audit;
  unsigned audit_keep = 0;
  Retention run_records;
  std::optional<Endpoint> metrics;
  std::optional<Kubernetes> kubernetes;
  LogLevel log_level = LogLevel::info;
  std::chrono::seconds lock_wait{};
};

// These take the core's settings or the manager's.
fs::path private_directory(const auto& node) {
  return node.state_directory / "private";
}

fs::path trust_directory(const auto& node, const std::string& name) {
  return node.state_directory / "trust" / name;
}

// All of the state that the manager sees and owns: these folders of the private one, and the file.
constexpr std::array kManagerFolders{"sandboxes", "runs", "leases", "cluster"};
constexpr const char* kSequenceFile = "sequence";

}  // namespace postern
