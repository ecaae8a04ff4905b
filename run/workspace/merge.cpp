#include "run/workspace/merge.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "common/error.hpp"
#include "run/workspace/arming.hpp"
#include "run/workspace/git_files.hpp"
#include "run/workspace/git_layout.hpp"

namespace postern::workspace {
namespace {

constexpr std::chrono::seconds kLockTimeout{2};
constexpr std::size_t kMaxMergedBytes = std::size_t{2} << 30U;

using Refs = std::map<std::string, std::string>;

Refs packed_refs_in(const fs::path& git_folder) {
  return parse_packed_refs(read_plain(git_folder / "packed-refs").value_or(File()).content);
}

// Empty stands for a missing file.
std::string digest_in(const Digests& digests, const std::string& name) {
  const auto found = digests.find(name);
  return found == digests.end() ? "" : found->second;
}

// A packed ref counts as a loose one, so packing on either side changes nothing.
class PartMerge {
 public:
  PartMerge(const Repository& repository, const std::string& part, MergeOptions options, Report& report)
      : repository_(repository),
        options_(options),
        report_(report),
        sides_{below(repository.base(), part), below(repository.copy(), part), below(repository.path, part)},
        base_(read_base_digests(repository, part)) {}

  void run() {
    read_copy();
    // `git worktree prune` drops the worktrees that the sandbox cannot see.
    if (!is_there(sides_.copy / "HEAD") || inside_ == base_) return;
    unpack_refs();
    // Its tables hold all refs and logs at once.
    if (const std::string list = "reftable/tables.list";
        changed_.contains(list) && !is_as_at_start(list) && digest_outside(list) != inside_[list]) {
      throw Error("its refs also changed outside, and the reftable format cannot be merged");
    }
    delete_files();
    // A ref that is saved elsewhere takes its log along, and an index needs its shared part.
    for (const Role role : {Role::state, Role::ref, Role::log, Role::settings, Role::index, Role::foreign}) {
      // After the state, which says where a shallow history ends.
      if (role == Role::ref) judge_refs();
      for (const auto& [name, file] : changed_) {
        if (role_of(name) == role) merge_or_keep(name, role, file);
      }
    }
  }

 private:
  // Moves the objects, and notes what else differs from the base.
  void read_copy() {
    std::vector<std::string> objects;
    walk(sides_.copy, Closed::open, [&](const fs::path& folder, std::vector<Entry>& entries) {
      const std::string prefix =
          folder == sides_.copy ? "" : folder.lexically_relative(sides_.copy).native() + '/';
      std::erase_if(entries, [&](const Entry& entry) {
        return prefix.empty() &&
               (entry.name == kStoreName || entry.name == "modules" || entry.name == "worktrees");
      });
      for (const Entry& entry : entries) {
        const std::string name = prefix + entry.name;
        if (entry.type == fs::file_type::symlink && !name.starts_with("lfs/objects/")) note_link(name);
        if (entry.type != fs::file_type::regular) continue;
        if (is_object_file(name)) objects.push_back(name);
        if (!name.starts_with("objects/") && !name.starts_with("lfs/")) read_file_of_copy(name);
      }
    });
    // Git takes a pack to be whole once it has an index.
    std::ranges::partition(objects, [](const std::string& name) { return !name.ends_with(".idx"); });
    // Git prefers a new pack's objects to the original's, and does not check them against their names.
    for (const std::string& name : objects) {
      if (name.ends_with(".idx")) run_git(sides_.original, {"verify-pack", sides_.copy / name});
    }
    for (const std::string& name : objects) {
      if (!is_there(sides_.original / name)) move_tree(sides_.copy / name, sides_.original / name);
    }
  }

  void note_link(const std::string& name) {
    std::error_code none;
    const fs::path target = fs::read_symlink(sides_.copy / name);
    if (target != fs::read_symlink(sides_.original / name, none))
      keep(repository_, sides_.original / name, target.native(), "it is a link", report_);
  }

  void read_file_of_copy(const std::string& name) {
    grant_owner(sides_.copy / name, S_IRUSR);
    File file = read_plain(sides_.copy / name).value_or(File());
    if ((inside_[name] = digest_of(file.content)) == digest_in(base_, name)) return;
    if ((bytes_ += file.content.size()) > kMaxMergedBytes)
      throw Error("its changes are over the limit of {} GiB", kMaxMergedBytes >> 30U);
    file.mode &= 0666;
    changed_[name] = std::move(file);
  }

  void unpack_refs() {
    for (const auto& [name, content] : packed_refs_in(sides_.base)) base_.emplace(name, digest_of(content));
    for (const auto& [name, content] : packed_refs_in(sides_.copy)) {
      if (inside_.emplace(name, digest_of(content)).second) changed_[name] = {content};
    }
    std::erase_if(changed_, [&](const auto& each) {
      return each.first == "packed-refs" || inside_[each.first] == digest_in(base_, each.first);
    });
  }

  void judge_refs() {
    Refs refs;
    for (const auto& [name, file] : changed_) {
      if (role_of(name) == Role::ref && safe_content(name, file.content)) refs[name] = file.content;
    }
    objections_ = arming_.judge_refs(refs);
    // HEAD does not follow the sandbox to a branch that stays behind.
    for (const auto& [name, unused] : objections_) {
      if (refs["HEAD"] == "ref: " + name + '\n') changed_.erase("HEAD");
    }
  }

  // A linked worktree stays even if the sandbox has removed or pruned it, and so does its branch.
  bool is_needed_by_worktree(const std::string& name) const {
    return std::ranges::any_of(repository_.parts, [&](const std::string& part) {
      const fs::path original = below(repository_.path, part);
      return original.parent_path() == sides_.original / "worktrees" &&
             !is_there(repository_.copy() / part / "HEAD") &&
             read_pointer(original / "HEAD", "ref: ") == name;
    });
  }

  std::string digest_outside(const std::string& name) {
    if (const std::optional<File> file = read_plain(sides_.original / name)) return digest_of(file->content);
    if (const std::int64_t stamp = stamp_of(sides_.original / "packed-refs"); stamp != packed_stamp_) {
      packed_stamp_ = stamp;
      packed_outside_ = packed_refs_in(sides_.original);
    }
    const auto packed = packed_outside_.find(name);
    return packed == packed_outside_.end() ? "" : digest_of(packed->second);
  }

  bool is_as_at_start(const std::string& name) { return digest_outside(name) == digest_in(base_, name); }

  void delete_files() {
    Refs refs;
    for (const auto& [name, digest] : base_) {
      if (inside_.contains(name)) continue;
      const Role role = role_of(name);
      const bool is_ref = name.starts_with("refs/") && role == Role::ref && options_.deletes_refs;
      // Git clears away old tables and shared indexes itself, and may still need them.
      const bool is_state =
          role == Role::state && !name.starts_with("reftable/") && !name.starts_with("sharedindex.");
      if (!is_ref && !is_state) continue;
      if (is_ref && is_needed_by_worktree(name)) {
        report_.kept.push_back(
            fmt::format("{} in {} was deleted inside, and stays: remove its worktree first", name,
                        sides_.original.native()));
      } else if (is_as_at_start(name)) {
        is_ref ? void(refs[name]) : remove_with_empty_folders(name);
      } else if (is_ref && !digest_outside(name).empty()) {
        report_.kept.push_back(fmt::format("{} in {} was deleted inside and moved outside, so it stays", name,
                                           sides_.original.native()));
      }
    }
    if (!refs.empty()) delete_refs(refs);
  }

  void delete_refs(const Refs& refs) {
    const fs::path packed = sides_.original / "packed-refs";
    if (const std::optional<File> file = read_plain(packed)) {
      GitLock lock(packed, {without_packed_refs(file->content, refs), file->mode});
      if (read_start(packed, kMaxFileBytes) != file->content) throw Error("git is packing its refs");
      lock.commit();
    }
    for (const auto& [name, unused] : refs) {
      {
        const GitLock lock(sides_.original / name, {});
        if (!is_as_at_start(name) && !digest_outside(name).empty()) continue;
        remove_plain(sides_.original / name);
      }
      remove_with_empty_folders("logs/" + name);
      remove_empty_folders(name);
    }
  }

  void remove_with_empty_folders(const std::string& name) const {
    remove_plain(sides_.original / name);
    remove_empty_folders(name);
  }

  // To git, an empty rebase-merge is a rebase in progress.
  void remove_empty_folders(const fs::path& name) const {
    fs::path folder = name.parent_path();
    while (!folder.empty() && folder != "refs" && folder.parent_path() != "refs" &&
           ::rmdir((sides_.original / folder).c_str()) == 0) {
      folder = folder.parent_path();
    }
  }

  void merge_or_keep(const std::string& name, Role role, const File& file) {
    std::string why;
    try {
      why = merge(name, role, file);
    } catch (const Error& error) {
      why = error.what();
    }
    if (!why.empty()) keep(repository_, sides_.original / name, file.content, why, report_);
  }

  // Returns why the file, or some of it, was left out.
  std::string merge(const std::string& name, Role role, const File& file) {
    if (role == Role::foreign) return "git could run it, or postern does not know it";
    if (role == Role::index && !options_.takes_index) return "it could lead git into an armed repository";
    if (role == Role::index || role == Role::settings) {
      const auto left_out =
          role == Role::index ? merge_index(sides_, file, arming_) : merge_settings(sides_, name, report_);
      if (left_out.empty()) return "";
      return fmt::format(
          "{}: {}", role == Role::index ? "these were also staged outside" : "these settings were left out",
          some_of(left_out));
    }
    const std::optional<std::string> content = safe_content(name, file.content);
    if (!content) return "it is malformed, or could run a command";
    const File safe{*content, file.mode};
    if (role == Role::ref) return merge_ref(name, safe), "";
    if (role == Role::log) return merge_log(name, safe), "";
    const bool is_passing =
        name == "FETCH_HEAD" || name == "ORIG_HEAD" || name == "AUTO_MERGE" || name.ends_with("_EDITMSG");
    if (!replace(name, safe, is_passing)) return "it also changed outside";
    return *content == file.content ? "" : "its `exec` lines were left out";
  }

  // False if the original has changed to something else.
  bool replace(const std::string& name, const File& file, bool in_any_case = false) {
    GitLock lock(sides_.original / name, file);
    if (digest_outside(name) == digest_of(file.content)) return true;
    if (!in_any_case && !is_as_at_start(name)) return false;
    lock.commit();
    return true;
  }

  // Git cannot have both refs/heads/a and refs/heads/a/b.
  bool clashes(const std::string& name) {
    for (fs::path above = fs::path(name).parent_path(); !above.empty(); above = above.parent_path()) {
      if (!digest_outside(above).empty()) return true;
    }
    const auto next = packed_outside_.lower_bound(name + '/');
    if (next != packed_outside_.end() && next->first.starts_with(name + '/')) return true;
    return ::rmdir((sides_.original / name).c_str()) != 0 && errno == ENOTEMPTY;
  }

  void merge_ref(const std::string& name, const File& file) {
    std::string why = "also changed outside";
    try {
      if (const auto objection = objections_.find(name); objection != objections_.end())
        throw Error("{}", objection->second);
      if (!clashes(name) && replace(name, file)) return;
    } catch (const Error& error) {
      why = fmt::format("was not updated ({})", error.what());
    }
    // In the common folder, where `git gc` in any worktree sees it.
    const fs::path common = real_path(named_common_folder(sides_.original));
    const std::string saved =
        fmt::format("refs/{}/{}/{}{}", kStoreName, repository_.name,
                    common == sides_.original ? "" : sides_.original.filename().native() + '/',
                    name.starts_with("refs/") ? name.substr(5) : name);
    GitLock(common / saved, file).commit();
    if (const auto log = changed_.find("logs/" + name); log != changed_.end() && name != "HEAD") {
      if (safe_content(log->first, log->second.content))
        GitLock(common / "logs" / saved, log->second).commit();
      changed_.erase(log);
    }
    report_.kept.push_back(
        fmt::format("{} in {} {}: the sandbox's is {}", name, sides_.original.native(), why, saved));
  }

  void merge_log(const std::string& name, const File& file) {
    if (replace(name, file)) return;
    std::string merged = read_start(sides_.original / name, kMaxFileBytes);
    const std::string present = merged;
    const std::vector<std::string_view> lines = split(present, "\n");
    const std::set<std::string_view> known(lines.begin(), lines.end());
    for (const std::string_view line : split(file.content, "\n")) {
      if (!known.contains(line)) merged.append(line).push_back('\n');
    }
    if (safe_content(name, merged)) replace(name, {merged, file.mode}, true);
  }

  const Repository& repository_;
  MergeOptions options_;
  Report& report_;
  Sides sides_;
  ArmingCheck arming_{repository_, sides_};
  std::map<std::string, std::string> objections_;  // by the ref's name
  Digests base_;
  Digests inside_;
  std::map<std::string, File> changed_;
  std::size_t bytes_ = 0;
  Refs packed_outside_;
  std::int64_t packed_stamp_ = 0;
};

}  // namespace

GitLock::GitLock(fs::path file, const File& next) : file_(std::move(file)), lock_(file_.native() + ".lock") {
  const auto deadline = std::chrono::steady_clock::now() + kLockTimeout;
  for (int failures = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    try {
      create_file(lock_, next);
      return;
    } catch (const Error&) {
      // The holder may have let go just now.
      if (std::chrono::steady_clock::now() > deadline || (!is_there(lock_) && ++failures > 2)) throw;
    }
  }
}

GitLock::~GitLock() {
  if (!lock_.empty()) ::unlink(lock_.c_str());
}

void GitLock::commit() {
  rename_plain(lock_, file_);
  lock_.clear();
}

void merge_part(const Repository& repository, const std::string& part, MergeOptions options, Report& report) {
  PartMerge(repository, part, options, report).run();
}

void keep(const Repository& repository, const fs::path& meant_for, std::string_view content,
          std::string_view why, Report& report) {
  const fs::path place = repository.kept() / fmt::format("{}-{}", report.kept.size() + 1,
                                                         meant_for.filename().native().substr(0, 200));
  remove_plain(place);
  create_file(place, {std::string(content), 0600});
  report.kept.push_back(
      fmt::format("{}: {}. The sandbox's version is {}", meant_for.native(), why, place.native()));
}

}  // namespace postern::workspace
