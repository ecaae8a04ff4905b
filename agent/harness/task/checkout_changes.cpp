// Decides which of a sandbox's changes count, and which of those are permitted.
#include <algorithm>

#include "agent/harness/task/checkout.hpp"
#include "agent/harness/task/links.hpp"
#include "agent/harness/task/path_set.hpp"
#include "agent/policy/words.hpp"
#include "postern/neutralize.hpp"

namespace postern::harness {
namespace {

constexpr std::uint64_t kMostChangedBytes = std::uint64_t{256} << 20U;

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
  if (names_git_folder(change.path)) return "it is one of git's own files";
  if (change.after->mode == TreeFile::Mode::special) return "it is not a file or a link";
  if (change.after->mode == TreeFile::Mode::link &&
      !(stays_within(change.path, change.after->digest) && follow_links(change.path, find)))
    return "it is a link that may lead out of the repository";
  return "";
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
    if (const TreeFile* before = find_in(original_, path); before != nullptr && !returned_.contains(path))
      changes.push_back({path, before});
  }
  std::ranges::sort(changes, {}, &Change::path);

  const PathSet dropped(task_.ignore);
  report_.ignored_changes =
      std::erase_if(changes, [&](const Change& one) { return dropped.contains(one.path); });
  std::vector<std::string> added;
  for (const Change& change : changes) {
    if (change.before == nullptr) added.push_back(change.path);
  }
  const std::set<std::string> ignored = bench_.ignored(original_, added);
  report_.ignored_changes +=
      std::erase_if(changes, [&](const Change& one) { return ignored.contains(one.path); });
  return changes;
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
  for (const auto& file : found.disarmed) object(file.path, "it can make git run a command");
  for (const auto& failure : found.failures) object(failure.path, failure.reason);
}

std::optional<std::string> Checkout::judge() {
  std::set<std::string, std::less<>> hidden;
  for (const auto& [path, file] : original_) {
    if (!is_same(&file, find_in(given_, path))) hidden.insert(path);
  }
  std::vector<Change> changes = compare();
  const PathSet permitted(task_.may_change);
  std::uint64_t bytes = 0;
  for (Change& change : changes) {
    change.objection = objection_to(change, permitted, patched(original_, changes));
    if (change.objection.empty() && change.after != nullptr && collides(hidden, change.path))
      change.objection = "it takes the place of a file that was neutralised";
    for (const TreeFile* side : {change.before, change.after}) bytes += side != nullptr ? side->size : 0;
    if (change.objection.empty() && bytes > kMostChangedBytes)
      change.objection =
          fmt::format("the changed files are over the limit of {} MiB", kMostChangedBytes >> 20U);
  }

  const auto all_permitted = [&] {
    return std::ranges::all_of(changes, &std::string::empty, &Change::objection);
  };
  std::optional<std::string> patch;
  if (all_permitted()) patch = bench_.patch(changes);
  if (patch && !changes.empty() && task_.sandbox.tier != Tier::l1) object_to_instructions(changes);
  for (const Change& change : changes) {
    using enum FileChange::Kind;
    report_.changes.push_back(
        {change.path, change.before == nullptr ? added : (change.after == nullptr ? deleted : modified),
         change.objection});
  }
  return all_permitted() ? patch : std::nullopt;
}

}  // namespace postern::harness
