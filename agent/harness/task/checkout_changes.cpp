// Decides which of a sandbox's changes count, and which of those are permitted.
#include <algorithm>

#include "agent/harness/task/checkout.hpp"
#include "agent/harness/task/path_set.hpp"
#include "agent/policy/yaml_reader.hpp"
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

// On some file system: Windows has short names and drops final dots, and macOS skips invisible characters.
bool names_git_folder(std::string_view path) {
  return std::ranges::any_of(split(path, "/\\"), [](std::string_view segment) {
    std::string name = to_lower(segment.substr(0, segment.find(':')));
    for (const std::string_view invisible : {"\xe2\x80", "\xe2\x81", "\xef\xbb"}) {
      for (std::size_t at = 0; (at = name.find(invisible)) != std::string::npos;) name.erase(at, 3);
    }
    name.erase(name.find_last_not_of(". ") + 1);
    return name == ".git" || name == "git~1";
  });
}

// A ".." after a name could climb from wherever another link has led.
bool stays_within(std::string_view path, std::string_view target) {
  auto depth = std::ranges::count(path, '/');
  bool descended = false;
  for (const std::string_view segment : split(target, "/")) {
    if (segment == ".." && (descended || depth-- == 0)) return false;
    descended |= segment != ".." && segment != ".";
  }
  return !target.starts_with('/') && !names_git_folder(target);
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

std::string objection_to(const Change& change, const PathSet& permitted) {
  if (!permitted.contains(change.path)) return "it is outside the paths that may change";
  if (change.after == nullptr) return "";
  if (names_git_folder(change.path)) return "it is one of git's own files";
  if (change.after->mode == TreeFile::Mode::special) return "it is not a file or a link";
  if (change.after->mode == TreeFile::Mode::link && !stays_within(change.path, change.after->digest))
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
  for (const auto& removal : found.removed)
    object(removal.path, "agent tools load it as instructions or settings");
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
    change.objection = objection_to(change, permitted);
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
