// Decides which of a sandbox's changes count, and which of those are permitted.
#include <algorithm>

#include "common/words.hpp"
#include "postern/neutralize.hpp"
#include "sdk/neutralize/patterns.hpp"
#include "sdk/task/checkout.hpp"
#include "sdk/task/links.hpp"
#include "sdk/task/path_set.hpp"

namespace postern::harness {
namespace {

const TreeFile* find_in(const Tree& tree, std::string_view path) {
  const auto found = tree.find(path);
  return found == tree.end() ? nullptr : &found->second;
}

bool is_same(const TreeFile* one, const TreeFile* other) {
  return one == nullptr || other == nullptr ? one == other : *one == *other;
}

// Would a file at `path` stand where one of `hidden` does, or above or below it?
bool collides(const std::set<std::string, std::less<>>& hidden, std::string_view path) {
  const auto below = hidden.lower_bound(fmt::format("{}/", path));
  if (below != hidden.end() && lies_in(*below, path)) return true;
  for (; !hidden.contains(path); path = path.substr(0, path.rfind('/'))) {
    if (path.find('/') == std::string_view::npos) return false;
  }
  return true;
}

// The repository as the patch would leave it.
FindFile patched(const Tree& original, const std::vector<Change>& changes) {
  return [&](std::string_view path) {
    const auto change = std::ranges::lower_bound(
        changes, path, {}, [](const Change& one) { return std::string_view(one.path); });
    return change != changes.end() && change->path == path ? change->after : find_in(original, path);
  };
}

// What a tool loads by the name `loaded`, it loads from wherever the links there lead.
void object_behind_links(std::string_view loaded, const Tree& original, std::vector<Change>& changes) {
  for (auto file = original.lower_bound(loaded); file != original.end() && file->first.starts_with(loaded);
       ++file) {
    if (file->second.mode != TreeFile::Mode::link || !lies_in(file->first, loaded)) continue;
    const std::optional<std::string> target = follow_links(file->first, patched(original, changes));
    if (!target) continue;
    for (Change& change : changes) {
      if (change.after != nullptr && (target->empty() || lies_in(change.path, *target)))
        change.objection = fmt::format("agent tools load it through the link {}", quote(file->first));
    }
  }
}

std::string objection_to(const Change& change, const PathSet& permitted, const FindFile& find) {
  if (!permitted.contains(change.path)) return "it is outside the paths that may change";
  if (change.after == nullptr) return "";
  if (change.after->mode == TreeFile::Mode::link &&
      !(stays_within(change.path, change.after->digest) && follow_links(change.path, find)))
    return "it is a link that may lead out of the repository";
  return "";
}

// `room` is what the patch can still take.
std::string obstacle_to_patch(const Change& change, std::uint64_t& room) {
  std::uint64_t bytes = change.before != nullptr ? change.before->size : 0;
  bool has_content = true;
  if (const TreeFile* after = change.after) {
    if (names_git_folder(change.path)) return "it is one of git's own files";
    if (after->mode == TreeFile::Mode::special) return "it is not a file or a link";
    has_content = after->store || after->mode == TreeFile::Mode::link;
    bytes += after->size;
  }
  if (bytes > room)
    return fmt::format("the changed files are over the limit of {} MiB", kMaxChangedBytes >> 20U);
  if (!has_content)
    return fmt::format("the new and ignored files are over the limit of {} GiB", kMaxTreeBytes >> 30U);
  room -= bytes;
  return "";
}

// The highest folder above `path` that has none of `others` in it; or else the path itself.
std::string folder_of_its_own(const std::string& path, const std::set<std::string_view>& others) {
  for (std::size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    std::string folder = path.substr(0, end + 1);
    if (const auto next = others.lower_bound(folder); next == others.end() || !next->starts_with(folder))
      return folder;
  }
  return path;
}

}  // namespace

std::vector<Change> Checkout::compare() {
  std::vector<Change> changes;
  for (const auto& [path, file] : returned_) {
    // To bring back what was neutralised, as `git checkout` may, is no change either.
    const TreeFile* before = find_in(original_, path);
    if (!is_same(&file, find_in(given_, path)) && !is_same(&file, before))
      changes.push_back({path, before, &file});
  }
  for (const auto& [path, file] : given_) {
    if (const TreeFile* before = find_in(original_, path);
        before != nullptr && returned_whole_ && !returned_.contains(path))
      changes.push_back({path, before});
  }
  std::ranges::sort(changes, {}, &Change::path);
  // Git compares a patch with the pointer, even where it has checked out the file.
  for (Change& change : changes) {
    if (const TreeFile* pointer = find_in(pointers_, change.path)) change.before = pointer;
  }
  return changes;
}

void Checkout::drop_ignored(std::vector<Change>& changes) {
  std::vector<std::string> added;
  for (const Change& change : changes) {
    if (change.before == nullptr) added.push_back(change.path);
  }
  std::set<std::string> ignored = bench_.ignored(report_.folder, added);
  const PathSet dropped(task_.ignore);
  for (const Change& change : changes) {
    if (dropped.contains(change.path)) ignored.insert(change.path);
  }
  report_.ignored_changes =
      std::erase_if(changes, [&](const Change& one) { return ignored.contains(one.path); });

  std::set<std::string_view> others;
  for (const auto& [path, file] : original_) others.insert(path);
  for (const Change& change : changes) others.insert(change.path);
  std::string last;
  for (const std::string& path : ignored) {
    if (std::string named = folder_of_its_own(path, others); named != last)
      report_.not_kept.push_back(
          {last = std::move(named), dropped.contains(path) ? "the task ignores it" : "git ignores it"});
  }
}

// Returns the changes that a patch can hold, and objects to the others.
std::vector<Change> Checkout::fit_in_patch(std::vector<Change>& changes) {
  // A large file must not take the room of many small ones.
  std::vector<Change*> by_size;
  by_size.reserve(changes.size());
  for (Change& change : changes) by_size.push_back(&change);
  std::ranges::sort(by_size, {}, [](const Change* change) {
    return std::pair(change->after != nullptr ? change->after->size : change->before->size, change);
  });
  std::vector<Change> fitting;
  std::uint64_t room = kMaxChangedBytes;
  for (Change* change : by_size) {
    change->objection = obstacle_to_patch(*change, room);
    if (change->objection.empty()) {
      fitting.push_back(*change);
    } else {
      report_.not_kept.push_back({change->path, change->objection});
    }
  }
  return fitting;
}

// Links and embedded repositories show only in a whole tree, so the changes are made to the private copy.
void Checkout::object_to_instructions(std::vector<Change>& changes) const {
  TreeWriter writer(bench_.checkout());
  for (const Change& change : changes) {
    if (change.after == nullptr) writer.remove(change.path);
  }
  for (const Change& change : changes) {
    if (change.after != nullptr) writer.put(change.path, *change.after);
  }
  const NeutralizeReport found = neutralize(bench_.checkout(), {.dry_run = true, .also = task_.neutralize});
  const auto object = [&](const std::string& path, const std::string& objection) {
    if (lies_in(path, ".git")) return;
    const auto is_there = [&](const Change& change) {
      return change.after != nullptr && lies_in(change.path, path);
    };
    bool is_explained = false;
    for (auto change = std::ranges::lower_bound(changes, path, {}, &Change::path);
         change != changes.end() && change->path.starts_with(path); ++change) {
      if (is_there(*change)) change->objection = objection, is_explained = true;
    }
    // At L3 the copy was clean, so some change has made this of a file that was harmless.
    if (!is_explained && task_.sandbox.tier == Tier::l3)
      changes.front().objection = fmt::format("with these changes, {} would need neutralising", quote(path));
  };
  for (const auto& removal : found.removed) {
    object(removal.path, "agent tools load it as instructions or settings");
    object_behind_links(removal.path, original_, changes);
  }
  for (const std::string& path : report_.neutralized) object_behind_links(path, original_, changes);
  for (const auto& file : found.disarmed) object(file.path, "it would need neutralising, for " + file.what);
  for (const auto& failure : found.failures) object(failure.path, failure.reason);
  const neutral::Patterns any_case({.any_case = true});
  for (Change& change : changes) {
    if (change.objection.empty() && change.before == nullptr && any_case.covers(change.path))
      change.objection = "agent tools load it on a file system that ignores case";
  }
}

void Checkout::judge() {
  std::set<std::string, std::less<>> hidden;
  for (const auto& [path, file] : original_) {
    if (!is_same(&file, find_in(given_, path))) hidden.insert(path);
  }
  std::vector<Change> changes = compare();
  drop_ignored(changes);
  report_.patch = bench_.patch(report_.folder, fit_in_patch(changes));
  const PathSet permitted(task_.may_change);
  for (Change& change : changes) {
    if (change.objection.empty())
      change.objection = objection_to(change, permitted, patched(original_, changes));
    if (change.objection.empty() && change.after != nullptr && collides(hidden, change.path))
      change.objection = "it takes the place of a file that was neutralised";
  }
  if (!changes.empty() && task_.sandbox.tier != Tier::l1 &&
      std::ranges::all_of(changes, &std::string::empty, &Change::objection))
    object_to_instructions(changes);
  for (const Change& change : changes) {
    using enum FileChange::Kind;
    report_.changes.push_back(
        {change.path, change.before == nullptr ? added : (change.after == nullptr ? deleted : modified),
         change.objection});
  }
}

}  // namespace postern::harness
