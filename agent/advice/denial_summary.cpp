#include "agent/advice/denial_summary.hpp"

#include <spdlog/spdlog.h>

#include "agent/evidence/event_record.hpp"

namespace postern {

void DenialSummary::take(const FlowEvent& event) {
  if (event.verdict == Verdict::allow) return;
  if (event.verdict == Verdict::deny) ++denied_;
  if (event.verdict == Verdict::would_deny && event.action != Action::traffic) ++would_deny_;
  if (!suggester_) suggester_.emplace(policy_);
  show_as_record(event, {}, [this](const AuditRecord& record) { suggester_->take(record); });
}

void DenialSummary::print() const {
  if (!suggester_) return;
  static constexpr std::size_t kMostShown = 8;
  const auto show = [](const char* heading, const auto& items, const auto& text_of) {
    if (!items.empty()) spdlog::info("{}", heading);
    for (std::size_t at = 0; at < std::min(items.size(), kMostShown); ++at)
      spdlog::info("  {}", text_of(items[at]));
    if (items.size() > kMostShown)
      spdlog::info("  and {} more: `postern policy suggest` reads them all from --audit's log",
                   items.size() - kMostShown);
  };
  const auto rule_text = [](const SuggestedRule& rule) {
    return fmt::format("- {}  # {}", rule.yaml, rule.comment);
  };
  const Suggestion suggestion = suggester_->suggestion();
  spdlog::info("{} denial{}{}", denied_, denied_ == 1 ? "" : "s",
               would_deny_ == 0 ? "" : fmt::format(", and {} more that learn mode let through", would_deny_));
  show("if they were meant, these rules under spec.egress allow them:", suggestion.egress, rule_text);
  show("and these under spec.ingress:", suggestion.ingress, rule_text);
  show("no added rule would allow these:", suggestion.left, std::identity());
}

}  // namespace postern
