// Gets each run record into the log and into its folder, however long there is no room for it.
#include <algorithm>
#include <cctype>

#include "agent/manager/audit/audit_log.hpp"
#include "agent/manager/audit/json_line.hpp"
#include "agent/manager/audit/run_book.hpp"
#include "agent/manager/link/core_link.hpp"
#include "common/error.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxNameInFileLength = 100;
// Run records that wait for room. Past this many, the oldest is given up.
constexpr std::size_t kMaxWaitingRuns = 256;

std::string run_record_name(const RunStory& story) {
  std::string name = story.namespace_name.empty() ? story.name : story.namespace_name + '_' + story.name;
  name.resize(std::min(name.size(), kMaxNameInFileLength));
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  std::string time = story.started;
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("{}-{}.dsse.json", time, name);
}

}  // namespace

void AuditLog::keep_runs(const fs::path& directory) {
  runs_ = std::make_unique<RunBook>(directory);
  for (const Subject& subject : living()) {
    if (subject.id == chain_.unsettled_sandbox) {
      write(subject,
            Note{.action = "events-damaged",
                 .detail = fmt::format("postern died while it recorded {} events, which may count twice",
                                       chain_.unsettled_events)});
    }
    if (chain_.sums_unsaved != 0) {
      write(subject, Note{.action = "events-damaged",
                          .detail = "postern ended with no room to keep its sums, so totals may be wrong"});
    }
  }
  if (!pending_.empty()) flush();
  settle();
}

std::vector<Subject> AuditLog::living() const {
  return runs_ ? runs_->living() : std::vector<Subject>();
}

bool AuditLog::owes_run_records() const {
  return runs_ && runs_->due() > 0;
}

// It names the line before it, so each attempt makes it anew.
void AuditLog::publish(RunPage& page, bool& folder_works) {
  RunPage::Delivery& delivery = page.delivery;
  const bool is_first = delivery.seq == 0;
  bool is_wanted = is_first;
  for (std::size_t place = 0; place < outlets_.size(); ++place)
    is_wanted = is_wanted || (!delivery.is_taken.at(place) && outlets_[place].failure().empty());
  if (!is_wanted && (delivery.is_saved || !folder_works)) return;

  const std::string envelope = seal_statement(run_statement(page.story, page.tally, node_, chain_),
                                              options_.key ? &*options_.key : nullptr);
  std::string detail;
  delivery.is_saved = true;
  if (options_.run_folder) {
    try {
      const std::string name = run_record_name(page.story);
      ask_or_call<&RunFolder::save>(options_.core, *options_.run_folder, name, envelope + '\n');
      detail = options_.run_folder->path() / name;
      unpruned_bytes_ += envelope.size();
    } catch (const Error& error) {
      detail = upkeep_failure_ = error.what();
      delivery.is_saved = folder_works = false;
      if (is_first) ++totals_.notes["run-record-unwritten"];
      if (!is_wanted) return;
    }
  }
  link(begin(page.story.subject(), format_time(std::chrono::system_clock::now()), "lifecycle")
           .text("action", "run-record")
           .text("detail", detail)
           .json("envelope", envelope));
  checkpoint();
  deliver();
  delivery.seq = chain_.head.seq;
  for (std::size_t place = 0; place < outlets_.size(); ++place)
    delivery.is_taken.at(place) = outlets_[place].failure().empty();
}

void AuditLog::publish_due(bool retry) {
  bool folder_works = true;
  runs_->publish([&](RunPage& page) {
    if (outlets_.empty()) return true;
    const RunPage::Delivery& delivery = page.delivery;
    if (retry || delivery.seq == 0) publish(page, folder_works);
    bool is_done = delivery.is_saved;
    for (std::size_t place = 0; place < outlets_.size(); ++place)
      is_done = is_done && delivery.is_taken.at(place) && outlets_[place].last_seq() >= delivery.seq;
    if (is_done || runs_->due() <= kMaxWaitingRuns) return is_done;
    write(page.story.subject(), Note{.action = "run-record-lost",
                                     .detail = "a destination of the log, or its folder, never took it"});
    deliver();
    return true;
  });
}

void AuditLog::prune_runs() {
  const auto now = std::chrono::steady_clock::now();
  if (!options_.run_folder) return;
  if (now < prune_at_ && unpruned_bytes_ <= options_.run_folder->retention.max_bytes / 32) return;
  prune_at_ = now + std::chrono::hours(1);
  unpruned_bytes_ = 0;
  ask_or_call<&RunFolder::prune>(options_.core, *options_.run_folder);
}

}  // namespace postern
