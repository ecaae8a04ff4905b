// The walk over the tree. It keeps its own stack, so depth costs neither descriptors nor the thread's stack.
#include "postern/neutralize.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "common/error.hpp"
#include "sdk/neutralize/git_folder.hpp"
#include "sdk/neutralize/homes.hpp"
#include "sdk/neutralize/patterns.hpp"
#include "sdk/neutralize/tool_settings.hpp"

namespace postern {
namespace neutral {
namespace {

// With a file at every level, the paths' total length grows as the square of the depth.
constexpr std::size_t kLargestReport = 256U << 20U;

class Walk {
 public:
  Walk(const Patterns& patterns, const std::filesystem::path& top, bool dry_run)
      : patterns_(patterns), cursor_(top), dry_run_(dry_run) {}

  NeutralizeReport run() && {
    try {
      open({.progress = patterns_.at_top()});
      while (levels_.size() > 1 || !levels_.back().entries.empty()) {
        levels_.back().entries.empty() ? close() : visit_next();
        if (report_size_ > kLargestReport)
          throw Error("the report is over its limit of {} MiB", kLargestReport >> 20U);
      }
    } catch (const Error& error) {
      fail("", fmt::format("{}; the rest of the tree was not examined", error.what()));
    }
    std::ranges::sort(report_.removed, {}, &NeutralizeReport::Removal::path);
    std::ranges::sort(report_.disarmed, {}, [](const auto& each) { return std::tie(each.path, each.what); });
    std::ranges::sort(report_.failures, {}, &NeutralizeReport::Failure::path);
    return std::move(report_);
  }

 private:
  // Why an entry goes. Neither is set for what merely lies in a folder that goes.
  struct Cause {
    std::optional<std::string_view> tool;
    std::vector<std::string> findings;
  };

  struct Level {
    Entry folder;
    Patterns::Progress progress;
    GitZone zone = GitZone::none;
    std::optional<Cause> doom;
    std::size_t earlier_failures = 0;
    std::vector<Entry> entries;  // those not yet visited
    std::set<std::string, std::less<>> names;
  };

  // The cursor stands in the level's folder.
  void open(Level level) {
    level.earlier_failures = report_.failures.size();
    try {
      level.entries = cursor_.list();
      for (const Entry& entry : level.entries) level.names.insert(entry.name);
      if (!level.doom) level.zone = zone_on_entering(cursor_, level.zone, level.entries);
    } catch (const Error& error) {
      fail("", error.what());
    }
    levels_.push_back(std::move(level));
  }

  void close() {
    cursor_.leave();
    const Level level = std::move(levels_.back());
    levels_.pop_back();
    if (!level.doom || report_.failures.size() != level.earlier_failures) return;
    try {
      remove(level.folder, *level.doom);
    } catch (const Error& error) {
      fail(level.folder.name, error.what());
    }
  }

  void visit_next() {
    const Entry entry = std::move(levels_.back().entries.back());
    levels_.back().entries.pop_back();
    try {
      Level below = judge(levels_.back(), entry);
      if (entry.kind == Kind::folder) {
        cursor_.enter(entry.name);
        open(std::move(below));
      } else if (below.doom) {
        remove(entry, *below.doom);
      }
    } catch (const Error& error) {
      fail(entry.name, error.what());
    }
  }

  Level judge(const Level& level, const Entry& entry) {
    if (level.doom) return {.folder = entry, .doom = Cause{}};
    const bool is_link = entry.kind == Kind::link;
    Patterns::Step step =
        patterns_.step(level.progress, entry.name, entry.folded, is_link || entry.kind == Kind::folder);
    // A folder ignores case if it finds a name that it does not list.
    if (const std::string asked(step.other_spelling);
        !asked.empty() && (level.names.contains(asked) || !cursor_.finds(asked)))
      step.tool.reset();
    // Through `.github -> elsewhere`, a tool would find files that have another path here, or none.
    if (!step.tool && step.tool_below && is_link && !cursor_.leads_to_file(entry.name))
      step.tool = step.tool_below;
    if (step.tool && !is_git_reference(cursor_, level.zone, entry)) {
      return {.folder = entry, .doom = Cause{.tool = step.tool}};
    }
    std::optional<Remedy> remedy = judge_for_git(cursor_, level.zone, entry);
    if (!remedy) remedy = judge_tool_settings(cursor_, level.folder, entry);
    if (remedy) {
      Cause cause{.findings = std::move(remedy->findings)};
      if (!remedy->new_content) return {.folder = entry, .doom = std::move(cause)};
      if (!dry_run_) cursor_.replace(entry.name, *remedy->new_content);
      record(entry, cause);
    }
    return {.folder = entry, .progress = std::move(step.progress), .zone = zone_below(level.zone, entry)};
  }

  void remove(const Entry& entry, const Cause& cause) {
    if (!dry_run_) cursor_.remove(entry);
    record(entry, cause);
  }

  void record(const Entry& entry, const Cause& cause) {
    if (cause.tool) report_.removed.push_back({reported_path(entry.name), std::string(*cause.tool)});
    for (const std::string& finding : cause.findings) {
      if (report_size_ > kLargestReport) return;
      report_size_ += finding.size();
      report_.disarmed.push_back({reported_path(entry.name), finding});
    }
  }

  void fail(std::string_view name, std::string reason) {
    report_.failures.push_back({reported_path(name), std::move(reason)});
  }

  std::string reported_path(std::string_view name) {
    std::string path = cursor_.path_to(name);
    report_size_ += path.size();
    return path;
  }

  const Patterns& patterns_;
  Cursor cursor_;
  bool dry_run_;
  std::vector<Level> levels_;
  NeutralizeReport report_;
  std::size_t report_size_ = 0;
};

}  // namespace
}  // namespace neutral

NeutralizeReport neutralize(const std::filesystem::path& tree, const NeutralizeOptions& options) {
  const neutral::Patterns patterns(options);
  std::error_code error;
  const std::filesystem::path top = std::filesystem::canonical(tree, error);
  if (error) throw Error("cannot open {}: {}", tree.native(), error.message());
  neutral::refuse_homes(top, neutral::known_homes(top));
  return neutral::Walk(patterns, top, options.dry_run).run();
}

bool is_neutralized_path(std::string_view path, const NeutralizeOptions& options) {
  return neutral::Patterns(options).covers(path);
}

}  // namespace postern
