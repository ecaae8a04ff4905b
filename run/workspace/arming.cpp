#include "run/workspace/arming.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/words.hpp"

namespace postern::workspace {
namespace {

// From an index's "MODE OBJECT STAGE".
std::string_view object_in(const std::string& stage) {
  return split(stage, " ").at(1);
}

}  // namespace

bool ArmingCheck::would_arm(const std::string& path, std::string_view object) {
  // A link or a submodule in place of a folder on the way counts too. Some file systems ignore case.
  const auto touches = [&](const std::string& trusted) {
    const std::string one = to_lower(path) + '/';
    const std::string other = to_lower(trusted) + '/';
    return one.starts_with(other) || other.starts_with(one);
  };
  const bool is_deleted = object.find_first_not_of('0') == std::string_view::npos;
  if (is_deleted || (!path.ends_with("/HEAD") && std::ranges::none_of(repository_.trusted, touches)))
    return false;
  if (!at_start_) at_start_ = list_index(sides_.original, sides_.base / "index");
  const auto before = at_start_->find(path);
  return before == at_start_->end() || std::ranges::count(before->second, object, object_in) == 0;
}

std::string ArmingCheck::objection_to(const std::string& tips) try {
  const std::string commits = run_git(
      sides_.original,
      {"rev-list", "--stdin", "--not", fmt::format("--exclude=refs/{}/*", kStoreName), "--all"}, tips);
  if (commits.empty()) return "";
  const std::string changes =
      run_git(sides_.original,
              {"diff-tree", "--stdin", "--no-commit-id", "--raw", "--root", "-r", "-c", "-z"}, commits);
  // Each change is ":MODE... OBJECT... STATUS", whose last object is the new one, and then its path.
  const std::vector<std::string_view> fields = split(changes, {"\0", 1});
  for (std::size_t at = 0; at + 1 < fields.size(); at += 2) {
    const std::vector<std::string_view> words = split(fields[at], " ");
    if (const std::string path(fields[at + 1]); would_arm(path, words.at(words.size() - 2)))
      return fmt::format("a checkout of its {} could make git run a command", path);
  }
  return "";
} catch (const Error& error) {
  return error.what();
}

std::map<std::string, std::string> ArmingCheck::judge_refs(const std::map<std::string, std::string>& refs) {
  std::map<std::string, std::string> objections;
  std::map<std::string, std::string> tips;
  std::string all_tips;
  for (const auto& [name, content] : refs) {
    if (name.starts_with("refs/replace/") || content.starts_with(fmt::format("ref: refs/{}/", kStoreName))) {
      objections[name] = "it could stand in for a hook";
    } else if (!content.starts_with("ref:")) {
      all_tips += tips[name] = content.substr(0, content.find_first_of("\r\n")) + '\n';
    }
  }
  if (all_tips.empty() || objection_to(all_tips).empty()) return objections;
  for (const auto& [name, tip] : tips) {
    if (std::string objection = objection_to(tip); !objection.empty())
      objections[name] = std::move(objection);
  }
  return objections;
}

void ArmingCheck::judge_index(const IndexEntries& entries) {
  for (const auto& [path, stages] : entries) {
    for (const std::string& stage : stages) {
      if (!would_arm(path, object_in(stage))) continue;
      const std::string committed =
          run_git(sides_.original, {"cat-file", "--batch-check"}, "HEAD:" + path + '\n');
      if (!committed.starts_with(object_in(stage)))
        throw Error("a checkout of its {} could make git run a command", path);
    }
  }
}

}  // namespace postern::workspace
