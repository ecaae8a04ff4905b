// The refs, root fields and tools that were seen at one repository or path, as a rule lists them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/policy/requests/operation.hpp"
#include "evidence/audit_record.hpp"

namespace postern {

// Those that the record names.
std::vector<Operation> operations_of(const AuditRecord& record);

class OperationSummary {
 public:
  // Takes those that a rule can list exactly. Returns why others are left out, or nothing.
  std::string_view add(const AuditRecord& record, Api api);

  // Entries of `git.push`.
  std::vector<std::string> push_entries(const std::string& repository) const;
  // A rule's `graphql` or `mcp`.
  std::string block(Api api, const std::string& path) const;

 private:
  std::map<Operation::Kind, std::set<std::string>> names_;
  std::size_t size_ = 0;
};

}  // namespace postern
