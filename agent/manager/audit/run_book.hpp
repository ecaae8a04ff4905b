// The stories of a node's sandboxes, from their first record until their last key is revoked.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <unordered_map>

#include "agent/manager/audit/run_story.hpp"

namespace postern {

// What one sandbox's run record is made of, and how far that has got.
struct RunPage {
  struct Delivery {
    std::uint64_t seq = 0;  // of its latest line in the log; 0 before the first attempt
    bool is_saved = false;  // in the folder of run records
    std::array<bool, kMaxSinks> is_taken{};
  };

  std::string stem;  // of its files
  RunStory story;
  Tally tally;
  Delivery delivery;
  bool is_story_saved = true;
};

class RunBook {
 public:
  using Page = RunPage;

  // Takes over what an earlier agent left in `directory`.
  explicit RunBook(fs::path directory);

  void take(std::uint64_t sandbox, const FlowEvent& event);
  void take(const Subject& subject, const Note& note, const std::string& time, std::uint64_t seq);
  // False if there is no room. What was not saved is tried again next time.
  bool save();

  // A run record is due when its sandbox ends, and again if keys were still to be revoked then. `attempt` is
  // shown each, oldest first, and says whether that one is done with.
  void publish(const std::function<bool(Page&)>& attempt);
  std::size_t due() const { return due_.size(); }
  // The sandboxes that have not ended.
  std::vector<Subject> living() const;

  // The flows so far of a sandbox that has not ended.
  static Tally tally_in(const fs::path& directory, std::uint64_t sandbox);

 private:
  using Pages = std::list<Page>;

  Pages::iterator page_for(const Subject& subject, const Note& note, std::uint64_t seq);
  bool save(Page& page) const;
  void discard(Pages::iterator page);

  fs::path directory_;
  Pages pages_;
  std::unordered_map<std::uint64_t, Pages::iterator> living_;
  std::list<Pages::iterator> due_;
  std::set<Page*> unsaved_;
};

}  // namespace postern
