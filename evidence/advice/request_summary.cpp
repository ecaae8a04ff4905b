#include "evidence/advice/request_summary.hpp"

#include <algorithm>

#include "common/host/files.hpp"
#include "common/policy/requests/git.hpp"
#include "common/policy/requests/guarded_paths.hpp"
#include "common/worker/flow_notes.hpp"
#include "evidence/advice/yaml_list.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxEntries = 256;
// A record's method is cut here.
constexpr std::size_t kMaxMethod = 32;
constexpr std::string_view kRefs = "/info/refs";
constexpr std::string_view kPushQuery = "?service=git-receive-pack";

bool can_be_named(std::string_view method) {
  return method.size() < kMaxMethod &&
         method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") == std::string_view::npos;
}

// As a rule's `git` lists it; empty if none can.
std::string repository_name(std::string_view path) {
  if (!RequestPath(path).has_one_reading() || path.ends_with('/') || path.ends_with(".git") ||
      path.find(':') != std::string_view::npos) {
    return "";
  }
  return exact_pattern(path).value_or("/").substr(1);
}

}  // namespace

bool has_note(const AuditRecord& record, std::string_view note) {
  if (record.detail.find(note) == std::string_view::npos) return false;
  return std::ranges::any_of(split(record.detail, ";"), [&](std::string_view part) {
    return (part.starts_with(' ') ? part.substr(1) : part) == note;
  });
}

bool is_read(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS";
}

GitHints git_hints(const AuditRecord& record) {
  const bool push = has_note(record, kNoteGitPush);
  if (!push && !has_note(record, kNoteGitFetch)) return {};
  if (record.path.ends_with(kRefs)) return {push ? kPushQuery : "?service=git-upload-pack"};
  return {.operation = push ? LfsOperation::upload : LfsOperation::download};
}

Api api_of(const AuditRecord& record) {
  if (const auto first = record.operations.empty() ? std::nullopt : Operation::parse(record.operations[0]))
    return first->api();
  if (has_note(record, kNoteGraphql)) return Api::graphql;
  return has_note(record, kNoteMcp) ? Api::mcp : Api::none;
}

std::string_view RequestSummary::make_room(std::size_t& room) {
  if (entries_ == kMaxEntries)
    return "over 256 writes and repositories, which are never widened: write a pattern";
  if (entries_ > 0 && room == 0) return "past the limit of 10,000 further entries: filter the log";
  if (entries_++ > 0) --room;
  return {};
}

std::string_view RequestSummary::add_to(Patterns& list, const std::string& pattern, std::size_t& room) {
  if (list.contains(pattern)) return {};
  const std::string_view obstacle = make_room(room);
  if (obstacle.empty()) list.insert(pattern);
  return obstacle;
}

std::string_view RequestSummary::add_guarded(const AuditRecord& record, Api api, std::size_t& room) {
  const auto path = exact_pattern(record.path);
  if (!path || path->size() > kMaxGuardedPath || !RequestPath(*path).has_one_reading())
    return "no rule can guard this path";
  if (!guarded_.contains(*path)) {
    if (const std::string_view obstacle = make_room(room); !obstacle.empty()) return obstacle;
  }
  auto& [known, summary] = guarded_.try_emplace(*path, api, OperationSummary()).first->second;
  return known == api ? summary.add(record, api) : "a path takes either GraphQL or MCP";
}

std::string_view RequestSummary::add(const AuditRecord& record, std::size_t& room) {
  const Api api = api_of(record);
  if (api == Api::graphql || api == Api::mcp) return add_guarded(record, api, room);
  const std::string_view path = record.path;
  const GitHints hints = git_hints(record);
  const bool unsure = path.ends_with(kRefs) && hints.query.empty();
  const auto git = read_git_request(record.method, path, unsure ? kPushQuery : hints.query, hints.operation);
  if (const std::string repository = git ? repository_name(git->repository) : ""; !repository.empty()) {
    if (unsure) return add_to(asked_for_refs_, repository, room);
    if (git->by_fetch) return add_to(fetch_, repository, room);
    // A push that was let through shows by its next request whether it sends anything. A lock is no push.
    if (path.ends_with(kRefs) && record.verdict != "deny") {
      if (const auto pattern = exact_pattern(path)) return add_to(empty_push_queries_, *pattern, room);
    } else if (path.find("/info/lfs/locks") == std::string_view::npos) {
      const std::string_view obstacle = add_to(push_, repository, room);
      if (obstacle.empty() && path.find("/info/lfs/") == std::string_view::npos)
        pushed_refs_.insert(repository);
      return obstacle.empty() && !record.operations.empty() ? refs_[repository].add(record, Api::git)
                                                            : obstacle;
    }
  }

  if (!record.operations.empty()) return "no rule can name exactly what this request did";
  if (!can_be_named(record.method)) return "no rule can name this method";
  const std::string method(record.method);
  const bool websocket = method == "GET" && (record.status == 101 || has_note(record, kNoteWebSocket));
  if (!websocket && is_read(method)) {
    const std::string_view obstacle = reads_.contains(method) ? "" : make_room(room);
    if (obstacle.empty()) reads_[method].add(path);
    return obstacle;
  }
  const auto pattern = exact_pattern(path);
  if (!pattern) return "no rule can name the path of this write exactly, and a write is never widened";
  if (websocket) return add_to(websockets_, *pattern, room);
  const std::string_view obstacle = add_to(writes_[method], *pattern, room);
  if (writes_[method].empty()) writes_.erase(method);
  return obstacle;
}

RequestSummary::Patterns RequestSummary::guessed_fetches() const {
  Patterns guessed = asked_for_refs_;
  std::erase_if(guessed, [&](const auto& one) { return fetch_.contains(one) || push_.contains(one); });
  return guessed;
}

std::vector<std::string> RequestSummary::push_entries() const {
  std::vector<std::string> entries;
  for (const std::string& repository : push_) {
    const auto refs = refs_.find(repository);
    std::ranges::move(
        refs == refs_.end() ? std::vector{yaml_text(repository)} : refs->second.push_entries(repository),
        std::back_inserter(entries));
  }
  return entries;
}

std::vector<std::string> RequestSummary::guarded_conditions() const {
  std::vector<std::string> blocks;
  blocks.reserve(guarded_.size());
  for (const auto& [path, seen] : guarded_) blocks.push_back(seen.second.block(seen.first, path));
  return blocks;
}

std::string RequestSummary::conditions() const {
  std::map<Patterns, std::vector<std::string>> methods_by_paths;
  const auto add = [&](const std::string& method, Patterns paths) {
    const std::size_t guarded =
        std::erase_if(paths, [&](const std::string& path) { return guarded_.contains(path); });
    if (guarded == 0 || !paths.empty()) methods_by_paths[paths].push_back(method);
  };
  for (const auto& [method, summary] : reads_) add(method, summary.patterns());
  for (const auto& [method, paths] : writes_) add(method, paths);
  std::vector<std::string> entries;
  entries.reserve(methods_by_paths.size() + 1);
  for (const auto& [paths, methods] : methods_by_paths)
    entries.push_back(fmt::format("{{methods: {}{}}}", yaml_list(methods),
                                  paths.empty() ? "" : ", paths: " + yaml_list(paths)));
  Patterns empty_pushes = empty_push_queries_;
  for (const std::string& repository : push_) {
    for (const char* ending : {"", ".git"})
      empty_pushes.erase(fmt::format("/{}{}{}", repository, ending, kRefs));
  }
  if (!empty_pushes.empty()) {
    entries.push_back(fmt::format("{{methods: [GET], paths: {}, query: {{service: git-receive-pack}}}}",
                                  yaml_list(empty_pushes)));
  }

  Patterns fetch = guessed_fetches();
  fetch.insert(fetch_.begin(), fetch_.end());
  std::vector<std::string> rights;
  if (!fetch.empty()) rights.push_back("fetch: " + yaml_list(fetch));
  if (const auto push = push_entries(); !push.empty())
    rights.push_back(fmt::format("push: [{}]", fmt::join(push, ", ")));
  return (entries.empty() ? "" : fmt::format(", http: [{}]", fmt::join(entries, ", "))) +
         (rights.empty() ? "" : fmt::format(", git: {{{}}}", fmt::join(rights, ", ")));
}

std::string RequestSummary::websocket_conditions() const {
  if (websockets_.empty()) return "";
  return fmt::format(", http: [{{methods: [GET], paths: {}}}], upgrade: [websocket]", yaml_list(websockets_));
}

std::vector<std::string_view> RequestSummary::remarks() const {
  std::vector<std::string_view> remarks;
  if (std::ranges::any_of(reads_, [](const auto& one) { return !one.second.is_exact(); }))
    remarks.emplace_back("its reads are a guess, wider than the paths that were seen");
  if (!guessed_fetches().empty())
    remarks.emplace_back("fetch is a guess: the log does not tell it from push");
  if (!push_.empty()) remarks.emplace_back("it allows a PUSH");
  if (guesses_push()) remarks.emplace_back("REVIEW: that is a guess, since only LFS uploads were seen");
  return remarks;
}

}  // namespace postern
