// The conditions of a rule for the requests that one host's port was sent.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/policy/requests/matcher.hpp"
#include "evidence/advice/operation_summary.hpp"
#include "evidence/advice/path_summary.hpp"
#include "evidence/audit_record.hpp"

namespace postern {

// Is this one of the parts of the record's detail?
bool has_note(const AuditRecord& record, std::string_view note);

bool is_read(std::string_view method);

// What a record's notes tell of its request's query and body.
struct GitHints {
  std::string_view query;
  LfsOperation operation = LfsOperation::unread;
};
GitHints git_hints(const AuditRecord& record);
// The protocol that a guard has read the request as.
Api api_of(const AuditRecord& record);

// Only reads are ever widened: anything else is named exactly, or left out.
class RequestSummary {
 public:
  // Returns why the request is left out, or nothing. Each entry but the first takes one from `room`.
  std::string_view add(const AuditRecord& record, std::size_t& room);

  bool empty() const { return entries_ == 0; }
  // Fields to append to a rule, or nothing. WebSockets get their own, since `upgrade` covers a whole rule.
  std::string conditions() const;
  std::string websocket_conditions() const;
  // One for each path of GraphQL or MCP. Each needs a rule of its own, before the others.
  std::vector<std::string> guarded_conditions() const;
  // What a reader should know of conditions().
  std::vector<std::string_view> remarks() const;
  bool guesses_push() const { return pushed_refs_ != push_; }

 private:
  using Patterns = std::set<std::string>;

  std::string_view make_room(std::size_t& room);
  std::string_view add_to(Patterns& list, const std::string& pattern, std::size_t& room);
  std::string_view add_guarded(const AuditRecord& record, Api api, std::size_t& room);
  std::vector<std::string> push_entries() const;
  Patterns guessed_fetches() const;

  std::map<std::string, PathSummary> reads_;  // by method
  std::map<std::string, Patterns> writes_;    // likewise
  Patterns websockets_, fetch_, push_;
  Patterns pushed_refs_;         // those of `push_` that were sent more than LFS objects
  Patterns asked_for_refs_;      // repositories, where the record does not say for what
  Patterns empty_push_queries_;  // the paths at which a push asked for refs, and was let through
  std::map<std::string, OperationSummary> refs_;  // by repository, for those of `push_` whose refs are known
  std::map<std::string, std::pair<Api, OperationSummary>> guarded_;  // by path
  std::size_t entries_ = 0;
};

}  // namespace postern
