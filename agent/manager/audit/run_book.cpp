#include "agent/manager/audit/run_book.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::string_view kStoryEnding = ".story";
constexpr std::string_view kTallyEnding = ".tally";

fs::path page_file(const fs::path& directory, const std::string& stem, std::string_view ending) {
  return directory / (stem + std::string(ending));
}

}  // namespace

RunBook::RunBook(fs::path directory) : directory_(std::move(directory)) {
  for (const std::string& name : list_directory(directory_)) {
    if (!name.ends_with(kStoryEnding)) continue;
    const std::string stem = fs::path(name).stem();
    try {
      pages_.push_back({stem, RunStory::decode(read_file(directory_ / name)),
                        Tally(page_file(directory_, stem, kTallyEnding))});
      const auto page = std::prev(pages_.end());
      if (page->story.ended.empty()) {
        living_[page->story.id] = page;
      } else {
        due_.push_back(page);
      }
    } catch (const std::exception& error) {
      spdlog::warn("a sandbox will have no whole run record: cannot read {}: {}", name, error.what());
    }
  }
}

// A cgroup can be enrolled again while the keys of its earlier life are still being revoked.
RunBook::Pages::iterator RunBook::page_for(const Subject& subject, const Note& note, std::uint64_t seq) {
  if (!note.lease.empty()) {
    const auto holder = std::ranges::find_if(pages_, [&](const Page& page) {
      return page.story.id == subject.id && page.story.has_open_lease(note.lease);
    });
    if (holder != pages_.end()) return holder;
  }
  if (const auto found = living_.find(subject.id); found != living_.end()) return found->second;
  if (note.action != "mint" && note.action != "load" && note.resolved_policy.empty()) return pages_.end();
  const std::string stem = fmt::format("{}-{}", subject.id, seq);
  pages_.push_back({stem, {}, Tally(page_file(directory_, stem, kTallyEnding))});
  return living_[subject.id] = std::prev(pages_.end());
}

void RunBook::take(std::uint64_t sandbox, const FlowEvent& event) {
  const auto found = living_.find(sandbox);
  if (found == living_.end()) return;
  found->second->tally.add(event);
  unsaved_.insert(&*found->second);
}

void RunBook::take(const Subject& subject, const Note& note, const std::string& time, std::uint64_t seq) {
  const auto page = subject.id == 0 ? pages_.end() : page_for(subject, note, seq);
  if (page == pages_.end() || !page->story.take(subject, note, time, seq)) return;
  const RunStory& story = page->story;
  const bool ends = note.action == "end";
  const bool settled = !story.has_open_lease();
  if (ends) living_.erase(subject.id);
  // One that never started has no record: it was refused, perhaps after a mint.
  if (story.started.empty() && (ends || (settled && !note.lease.empty()))) return discard(page);
  page->is_story_saved = false;
  unsaved_.insert(&*page);
  if (story.ended.empty() || (!ends && !settled)) return;
  page->delivery = {};
  due_.remove(page);
  due_.push_back(page);
}

void RunBook::publish(const std::function<bool(Page&)>& attempt) {
  for (auto next = due_.begin(); next != due_.end();) {
    const Pages::iterator page = *next;
    if (!attempt(*page)) {
      ++next;
      continue;
    }
    next = due_.erase(next);
    if (!page->story.has_open_lease()) discard(page);
  }
}

std::vector<Subject> RunBook::living() const {
  std::vector<Subject> subjects;
  subjects.reserve(living_.size());
  for (const auto& [id, page] : living_) subjects.push_back(page->story.subject());
  return subjects;
}

void RunBook::discard(Pages::iterator page) {
  for (const std::string_view ending : {kTallyEnding, kStoryEnding})
    ::unlink(page_file(directory_, page->stem, ending).c_str());
  if (page->story.ended.empty()) living_.erase(page->story.id);
  unsaved_.erase(&*page);
  pages_.erase(page);
}

bool RunBook::save(Page& page) const {
  try {
    if (!page.is_story_saved) {
      make_directory(directory_, 0700);
      replace_file(page_file(directory_, page.stem, kStoryEnding), page.story.encode(), 0600);
    }
  } catch (const Error&) {
    return false;
  }
  page.is_story_saved = true;
  return page.tally.save();
}

bool RunBook::save() {
  std::erase_if(unsaved_, [this](Page* page) { return save(*page); });
  return unsaved_.empty();
}

Tally RunBook::tally_in(const fs::path& directory, std::uint64_t sandbox) {
  const std::string prefix = fmt::format("{}-", sandbox);
  for (const std::string& name : list_directory(directory)) {
    if (!name.starts_with(prefix) || !name.ends_with(kStoryEnding)) continue;
    const std::optional<std::string> text = try_read_file(directory / name);
    if (text && RunStory::decode(*text).ended.empty())
      return Tally(page_file(directory, fs::path(name).stem(), kTallyEnding));
  }
  return Tally({});
}

}  // namespace postern
