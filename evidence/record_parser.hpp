// Finds the audit record in a line of a log, behind whatever a collector has put before it.
#pragma once

#include <memory>

#include "evidence/audit_record.hpp"

namespace postern {

// What only verification reads.
struct RecordProof {
  std::string_view key_id, signature;
  std::uint64_t after_seq = 0;
  std::string_view after_hash;
};

class RecordParser {
 public:
  enum class Found : std::uint8_t {
    record,
    nothing,  // an empty line, or a part of one that is still to be completed
    torn,     // the start of a record
    other,    // such as a message from standard error
  };

  RecordParser();
  ~RecordParser();

  // What it finds lasts as long as `line`, and until the next call.
  Found parse(std::string_view line);
  const AuditRecord& record() const { return record_; }
  const RecordProof& proof() const { return proof_; }

 private:
  Found parse_object(std::string_view text);

  struct State;
  std::unique_ptr<State> state_;
  std::string parts_;
  std::string joined_;
  AuditRecord record_;
  RecordProof proof_;
};

}  // namespace postern
