// The stories of a node's sandboxes, from their first record until their last key is revoked.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <unordered_map>

#include "agent/audit/run_story.hpp"

namespace postern {

class RunBook {
 public:
  // It is called when a sandbox ends, and again if keys were still to be revoked then.
  using Publish = std::function<void(const RunStory&, const Tally&)>;

  // Takes over what an earlier agent left in `directory`.
  RunBook(fs::path directory, Publish publish);

  void take(std::uint64_t sandbox, const FlowEvent& event);
  void take(const Subject& subject, const Note& note, const std::string& time, std::uint64_t seq);
  // Sets errno on failure.
  bool save();

  // The flows so far of a sandbox that has not ended.
  static Tally tally_in(const fs::path& directory, std::uint64_t sandbox);

 private:
  struct Page {
    std::string stem;  // of its files
    RunStory story;
    Tally tally;
  };
  using Pages = std::list<Page>;

  Pages::iterator page_for(const Subject& subject, const Note& note, std::uint64_t seq);
  void discard(Pages::iterator page);

  fs::path directory_;
  Publish publish_;
  Pages pages_;
  std::unordered_map<std::uint64_t, Pages::iterator> living_;
  std::set<Page*> unsaved_;
};

}  // namespace postern
