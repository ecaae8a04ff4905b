#include "run/workspace/finish.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "common/error.hpp"
#include "run/workspace/disarm.hpp"
#include "run/workspace/git_layout.hpp"
#include "run/workspace/merge.hpp"
#include "run/workspace/tool_files.hpp"

namespace postern::workspace {
namespace {

// The git folders of the submodules and linked worktrees that the sandbox added.
void add_new_parts(const Repository& repository, std::vector<Cover>& arrivals) {
  std::vector<std::string> added;
  for (const std::string& name : nested_git_folders(repository.copy(), Closed::open)) {
    const auto holds = [&](const std::string& part) { return part.empty() || is_within(name, part); };
    if (std::ranges::any_of(added, holds)) continue;
    // Anywhere else in an old part, it could pose as that part's hooks. Inner parts come last.
    const std::string& part = *std::find_if(repository.parts.rbegin(), repository.parts.rend(), holds);
    const std::string place = fs::path(name).lexically_relative(part);
    if (!place.starts_with("modules/") && !place.starts_with("worktrees/")) continue;
    added.push_back(name);
    arrivals.push_back({repository.copy() / name, repository.path / name});
  }
}

class Finish {
 public:
  Finish(const Plan& plan, Report& report)
      : plan_(plan), report_(report), disarmer_(plan, arrivals_, report) {}

  std::vector<Repository> run(bool after_crash) {
    for (const Repository& repository : plan_.repositories) find(repository);
    for (const Cover& submodule : plan_.submodules) {
      grant_owner(submodule.source, S_IRWXU);
      if (!list_plain(submodule.source).value_or(std::vector<Entry>()).empty())
        arrivals_.push_back(submodule);
    }
    // Disarming comes first: an index that is brought back can lead git into any repository.
    const std::size_t earlier_failures = report_.failures.size();
    examine();
    const bool is_disarmed = report_.failures.size() == earlier_failures;

    std::vector<Repository> finished;
    for (const Repository& repository : present_) {
      try {
        bring_back(repository, {.deletes_refs = !after_crash, .takes_index = is_disarmed});
        finished.push_back(repository);
      } catch (const std::runtime_error& error) {
        ::chmod(repository.store().c_str(), 0);
        report_.failures.push_back(
            fmt::format("not all was brought back to {}: {}. The sandbox's copy stays in {}, with no "
                        "permissions, as it may be armed",
                        repository.path.native(), error.what(), repository.store().native()));
      }
    }
    disarmer_.check_indexes();
    return finished;
  }

 private:
  void find(const Repository& repository) {
    if (is_there(repository.store() / plan_.token)) {
      present_.push_back(repository);
      add_new_parts(repository, arrivals_);
    } else {
      report_.failures.push_back(
          fmt::format("{} was moved or removed during the run. What the sandbox did in it is in its {}/{}, "
                      "which may be armed",
                      repository.path.native(), kStoreName, repository.name));
    }
  }

  void examine() {
    Stamps tool_files;
    for (const fs::path& root : plan_.roots) {
      walk(root, Closed::open, [&](const fs::path& folder, std::vector<Entry>& entries) {
        if (folder != root && plan_.is_boundary(folder)) return entries.clear();
        if (folder.native().size() > kMaxPathBytes) return move_up(folder, root, entries);
        disarmer_.visit(folder, entries);
        stamp_tool_files(root, folder, entries, tool_files);
      });
    }
    for (const Cover& arrival : arrivals_) disarm_below(arrival.source, arrival.source);
    disarmer_.check_pointers();
    for (const auto& [path, stamp] : tool_files) {
      const auto earlier = plan_.tool_files.find(path);
      if (earlier == plan_.tool_files.end() || earlier->second != stamp) report_.tool_files.push_back(path);
    }
    // Its mount went when it was replaced outside, and then the sandbox could write it.
    for (const auto& [path, stamp] : plan_.read_only) {
      if (stamp != stamp_of(path) && !path.ends_with("/.git") && !is_git_folder(path))
        report_.tool_files.push_back(path);
    }
  }

  void disarm_below(const fs::path& start, const fs::path& top) {
    walk(start, Closed::open, [&](const fs::path& folder, std::vector<Entry>& entries) {
      if (folder.native().size() > kMaxPathBytes) return move_up(folder, top, entries);
      disarmer_.visit(folder, entries);
    });
  }

  // Git could reach a repository there by a relative path, where no check by whole paths can.
  void move_up(const fs::path& folder, const fs::path& top, std::vector<Entry>& entries) {
    entries.clear();
    const fs::path place = top / fmt::format("too-deep-{:08x}", std::random_device()());
    for (const fs::path& each : {top, folder.parent_path(), folder}) grant_owner(each, S_IRWXU);
    try {
      rename_plain(folder, place);
    } catch (const Error&) {
      report_.failures.push_back(
          fmt::format("a folder in {} is too deep to check for repositories", top.native()));
      return;
    }
    report_.kept.push_back(
        fmt::format("a folder whose path was over {} bytes long is now {}", kMaxPathBytes, place.native()));
    disarm_below(place, top);
  }

  void bring_back(const Repository& repository, MergeOptions options) {
    if (was_wiped(repository)) throw Error("the sandbox deleted its git folder, so yours stays as it was");
    for (const Cover& arrival : arrivals_) {
      if (!is_within(arrival.source, repository.store())) continue;
      if (!options.takes_index) throw Error("a new repository could not be disarmed");
      move_in(repository, arrival);
    }
    for (const std::string& part : repository.parts) merge_part(repository, part, options, report_);
    for (const Cover& hooks : plan_.hooks) {
      if (is_within(hooks.source, repository.store())) keep_changed_hooks(repository, hooks);
    }
  }

  // The folder of a submodule is filled, not replaced, as other runs may have mounts on it.
  void move_in(const Repository& repository, const Cover& arrival) {
    for (const fs::path& each : {arrival.source.parent_path(), arrival.source}) grant_owner(each, S_IRWXU);
    const bool is_part = is_within(arrival.source, repository.copy());
    const auto there = list_plain(arrival.target);
    if (is_part && !is_there(arrival.target)) return move_tree(arrival.source, arrival.target);
    if (!is_part && there && there->empty()) {
      for (const std::string& name : list_directory(arrival.source)) {
        if (type_of(arrival.source / name) == fs::file_type::directory)
          grant_owner(arrival.source / name, S_IRWXU);
        move_tree(arrival.source / name, arrival.target / name);
      }
      return;
    }
    const fs::path place = repository.kept() / std::to_string(report_.kept.size() + 1);
    move_tree(arrival.source, place);
    report_.kept.push_back(fmt::format("{} was also made outside. The sandbox's version is {}",
                                       arrival.target.native(), place.native()));
  }

  void keep_changed_hooks(const Repository& repository, const Cover& hooks) {
    walk(hooks.source, Closed::open, [&](const fs::path& folder, const std::vector<Entry>& entries) {
      for (const Entry& entry : entries) {
        if (entry.type != fs::file_type::regular) continue;
        const fs::path original = rebase(folder / entry.name, hooks.source, hooks.target);
        const std::string content = read_plain(folder / entry.name).value_or(File()).content;
        if (content != read_start(original, kMaxFileBytes))
          keep(repository, original, content, "git runs the hooks in that folder, so it was not changed",
               report_);
      }
    });
  }

  const Plan& plan_;
  Report& report_;
  std::vector<Repository> present_;
  std::vector<Cover> arrivals_;
  Disarmer disarmer_;
};

}  // namespace

std::vector<Repository> finish(const Plan& plan, bool after_crash, Report& report) {
  return Finish(plan, report).run(after_crash);
}

}  // namespace postern::workspace
