// Whom a record is about, and what the agent itself has to say.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace postern {

struct GrantedRule;

// Whose record it is. The agent fills this in: nothing that a worker writes can name a sandbox.
struct Subject {
  std::uint64_t id = 0;  // 0 for the node itself
  std::string name;
  std::string run_id;
  std::string policy_name;
  std::string policy_digest;
  std::string namespace_name;
  std::string uid;

  bool operator==(const Subject&) const = default;
};

// Something that the agent did or found.
struct Note {
  std::string_view layer = "lifecycle";  // or "credential"
  std::string_view action;
  std::string detail;
  std::string_view credential;
  std::string_view lease;
  std::uint64_t count = 0;
  std::string_view resolved_policy;  // JSON
  bool learning = false;             // the mode of that policy
  const GrantedRule* grant = nullptr;
  std::string_view user, program;  // on `start`
  std::string_view fingerprint;
  std::string_view root_fingerprints;  // joined by commas
};

}  // namespace postern
