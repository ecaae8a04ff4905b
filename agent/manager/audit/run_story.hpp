// What happened in one sandbox's life, and the in-toto Statement that says so.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/manager/audit/chain.hpp"
#include "agent/manager/audit/subject.hpp"
#include "agent/manager/audit/tally.hpp"
#include "common/policy/compilation.hpp"

namespace postern {

class JsonLine;

struct RunStory {
  // Of each of its lists. The rest are counted, and are in the log.
  static constexpr std::size_t kMaxEntries = 256;

  struct PolicyTerm {
    std::string name, digest, from;
    bool learning = false;
  };
  struct CredentialTerm {
    std::string name, lease, from, until;
    std::string outcome;  // the action that ended it
    std::string fingerprint;
  };
  struct GrantTerm {
    GrantedRule grant;
    std::string from, ended;
  };

  std::uint64_t id = 0;
  std::string name, namespace_name, uid, run_id;
  std::string user, program;
  std::string started, ended, cause;
  std::uint64_t first_seq = 0;
  std::vector<PolicyTerm> policies;
  std::vector<CredentialTerm> credentials;
  std::vector<GrantTerm> grants;
  std::map<std::string, std::uint64_t> incidents;  // what leaves the record incomplete, by action

  // False if the note changes nothing.
  bool take(const Subject& subject, const Note& note, const std::string& time, std::uint64_t seq);
  Subject subject() const;
  bool has_open_lease(std::string_view lease = {}) const;

  static RunStory decode(std::string_view json);
  std::string encode() const;
};

// Adds its fields to the object that is open.
JsonLine& write_grant(JsonLine& json, const GrantedRule& grant);
std::string run_statement(const RunStory& story, const Tally& tally, std::string_view node,
                          const Chain& chain);
// A DSSE envelope. With no key, it has no signature.
std::string seal_statement(std::string_view statement, const EvidenceKey* key);

}  // namespace postern
