#include "sdk/task/push_check.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/error.hpp"
#include "common/policy/requests/guarded_paths.hpp"
#include "sdk/driver/rule_probes.hpp"

namespace postern::harness {
namespace {

constexpr std::array<std::string_view, 4> kForges{"github.com", "gitlab.com", "bitbucket.org",
                                                  "codeberg.org"};

// Where the APIs of GitHub, Gitea, GitLab and Bitbucket make commits and move branches. These samples catch a
// rule with wide patterns, or none. kCommit, in can_push(), catches one whose own paths name such a call, and
// so lists more of them. Only GraphQL is left to the samples, as its path is fixed.
std::vector<std::string> commit_paths(const std::string& repository) {
  std::vector<std::string> paths{"/graphql", "/api/graphql", "/api/v4/projects/1/repository/commits",
                                 fmt::format("/2.0/repositories/{}/src", repository)};
  for (const char* prefix : {"", "/api/v3", "/api/v1"}) {
    for (const char* call : {"contents/file", "git/refs", "git/refs/heads/main", "merges", "pulls/1/merge"})
      paths.push_back(fmt::format("{}/repos/{}/{}", prefix, repository, call));
  }
  return paths;
}

bool admits_write(const Matcher& matcher, const std::string& host, std::uint16_t port,
                  const std::vector<std::string>& paths) {
  return std::ranges::any_of(paths, [&](const std::string& path) {
    return std::ranges::any_of(std::array{"POST", "PUT", "PATCH", "DELETE"}, [&](std::string_view method) {
      const RequestDecision decision = matcher.judge_request(host, port, method, path);
      if (!decision.allowed() || decision.api != Api::graphql) return decision.allowed();
      return !decision.rule->graphql->mutations.empty() || !decision.rule->graphql->persisted.empty();
    });
  });
}

// Those of a rule's own paths that have the form `wanted`.
std::vector<std::string> own_paths(const EgressRule& rule, const RE2& wanted) {
  std::vector<std::string> paths =
      sample_paths(rule, {"x", "git-receive-pack", "x/git-receive-pack", "contents", "contents/x",
                          "x/contents/x", "x/x/contents/x", "refs", "merge", "x/merge", "commits",
                          "repository/commits", "x/repository/commits", "src", "x/src"});
  std::erase_if(paths, [&](const std::string& path) { return !RE2::PartialMatch(path, wanted); });
  return paths;
}

bool can_push(const Policy& policy, const EgressRule& rule, const std::string& host, bool serves_git,
              const std::set<std::string>& repositories) {
  if (!covers(rule, host) || only_reads(rule)) return false;
  static const RE2 kPush("/git-receive-pack$");
  static const RE2 kCommit(
      R"(/repos/[^/]+/[^/]+/(contents|git/refs|branches|merges|merge-upstream|diffpatch|pulls/[^/]+/(merge|update-branch))(/|$))"
      R"(|/api/v4/projects/[^/]+/(repository/(commits|files|branches|tags)|merge_requests/[^/]+/(merge|rebase))(/|$))"
      R"(|/2\.0/repositories/[^/]+/[^/]+/(src|refs|pullrequests/[^/]+/merge)(/|$))");
  std::vector<std::string> pushes = own_paths(rule, kPush);
  std::erase_if(pushes, [](const std::string& path) { return path.starts_with("/api/"); });
  const std::vector<std::string> commits = own_paths(rule, kCommit);
  const Matcher alone = matcher_of_one(policy, rule);
  for (const std::uint16_t port : rule.ports) {
    if (rule.protocol == Protocol::tcp && serves_git && alone.judge_connection(host, port).allowed())
      return true;
    if (serves_git && admits_write(alone, host, port, pushes)) return true;
    if (!rule.inject.empty() && admits_write(alone, host, port, commits)) return true;
    for (const std::string& repository : repositories) {
      if (serves_git && admits_write(alone, host, port, push_paths(repository))) return true;
      if (!rule.inject.empty() && admits_write(alone, host, port, commit_paths(repository))) return true;
    }
  }
  return false;
}

}  // namespace

void refuse_push(const Policy& policy, const std::string& source, const std::optional<RepositoryUrl>& url) {
  std::set<std::string> hosts(kForges.begin(), kForges.end());
  std::set<std::string> repositories{url ? url->path : "owner/name"};
  if (url) hosts.insert(url->host);
  for (const EgressRule& rule : policy.egress) {
    if (!rule.git.push.empty() || !rule.git.push_refs.empty()) {
      throw Error("{}: the rule {} has git.push, but a task never pushes: apply its patch outside", source,
                  rule.name);
    }
    for (const std::string& name : rule.git.fetch) repositories.insert(example_of(name));
    if (!rule.git.empty()) hosts.merge(sample_hosts(policy, rule));
    // A rule's paths may name a repository that nothing else does.
    static const RE2 kNamed(R"(/repos/([^/]+/[^/]+)|^/(.+)/git-receive-pack|^/([^/]+/[^/]+)/\*)");
    for (const RequestCondition& condition : rule.http) {
      for (const std::string& path : condition.paths) {
        std::array<std::string, 3> parts;
        if (RE2::PartialMatch(path, kNamed, &parts[0], &parts[1], &parts[2]))
          repositories.insert(example_of(parts[0] + parts[1] + parts[2]));
      }
    }
  }
  for (const EgressRule& rule : policy.egress) {
    for (const std::string& host : hosts) {
      for (const std::string& name : {host, "ssh." + host, "api." + host}) {
        if (!can_push(policy, rule, name, !name.starts_with("api.") || name == host, repositories)) continue;
        throw Error(
            "{}: the rule {} would let the sandbox push to {}: limit it with `git: {{fetch: [...]}}`, or "
            "with `http` to GET and HEAD",
            source, rule.name, name);
      }
    }
  }
}

}  // namespace postern::harness
