#include "evidence/verifier.hpp"

#include <algorithm>
#include <charconv>

#include "agent/manager/audit/chain.hpp"
#include "common/error.hpp"
#include "evidence/log_reader.hpp"
#include "evidence/run_anchor.hpp"

namespace postern {
namespace {

// Past this many breaks there is no doubt left, and keeping more would only take memory.
constexpr std::uint64_t kMaxFaults = 100'000;

struct LinePlace {
  std::size_t file = 0;
  std::uint64_t line = 0;
};

struct DeclaredLoss {
  std::uint64_t after = 0;
  std::uint64_t count = 0;
  std::string hash;
};

// The first half of a line's hash, by which two copies of a chain are compared.
using Fingerprint = std::array<std::uint64_t, 2>;

Fingerprint fingerprint_of(const Digest& digest) {
  Fingerprint print{};
  const char* digits = digest.digits.data();
  std::from_chars(digits, digits + 16, print[0], 16);
  std::from_chars(digits + 16, digits + 32, print[1], 16);
  return print;
}

// Records of one chain that follow one another in one file, each with the hash of the one before.
struct Stretch {
  std::uint64_t first = 0;
  std::string first_prev;
  LinePlace begins, ends;
  ChainLink last;
  std::uint64_t signed_to = 0;
  std::vector<DeclaredLoss> losses;  // a declaration counts once it is signed
  std::size_t signed_losses = 0;
  bool follows_edit = false;
  bool follows_removal = false;  // the file before it was deleted
  bool has_start = false, has_run_record = false, is_agents = false;
  std::vector<Fingerprint> prints;  // of each record
};

class Verifier {
 public:
  Verifier(const std::vector<EvidenceKey>& keys, std::vector<RunAnchor> anchors) : keys_(keys) {
    result_.signatures_checked = !keys.empty();
    for (RunAnchor& anchor : anchors) {
      if (!keys.empty() && !anchor.is_signed)
        fault("bad-signature", anchor.file, "no key given has signed this run record");
      anchors_.emplace(anchor.seq, std::move(anchor));
    }
  }

  void take(const LineReader& lines, RecordParser::Found found, const RecordParser& parser) {
    if (lines.line_number() == 1) files_.push_back(lines.name());
    const LinePlace place{files_.size() - 1, lines.line_number()};
    if (found == RecordParser::Found::other) ++result_.other_lines;
    // If a record is missing because of it, that shows as a gap.
    if (found == RecordParser::Found::torn)
      incomplete("torn-line", text_of(place), "half a record, as a crash leaves");
    if (found != RecordParser::Found::record) return;
    ++result_.records;
    if (result_.fault_count < kMaxFaults) take_record(parser.record(), parser.proof(), place);
  }

  Verification finish() {
    result_.chains = chains_.size();
    for (auto& [name, stretches] : chains_) join(name, stretches);
    for (const auto& [seq, anchor] : anchors_)
      fault(
          "gap", anchor.file,
          fmt::format("record {} of chain {}, which this run record names, is in no log", seq, anchor.chain));
    result_.intact = result_.fault_count == 0;
    result_.complete = result_.complete && result_.intact;
    return std::move(result_);
  }

 private:
  std::string text_of(const LinePlace& place) const {
    return fmt::format("{}:{}", files_[place.file], place.line);
  }

  void fault(const char* kind, std::string place, std::string detail) {
    if (result_.fault_count++ < Verification::kMaxFindings)
      result_.faults.push_back({kind, std::move(place), std::move(detail)});
  }

  void caveat(const char* kind, std::string place, std::string detail) {
    if (result_.caveat_count++ < Verification::kMaxFindings)
      result_.caveats.push_back({kind, std::move(place), std::move(detail)});
  }

  void incomplete(const char* kind, std::string place, std::string detail) {
    result_.complete = false;
    caveat(kind, std::move(place), std::move(detail));
  }

  void edited(const Stretch& earlier, const LinePlace& later) {
    fault("edit", text_of(earlier.ends),
          fmt::format("record {} does not have the hash that {} gives for it: one of the two was changed",
                      earlier.last.seq, text_of(later)));
  }

  Stretch& stretch_for(const AuditRecord& record, const LinePlace& place) {
    std::vector<Stretch>& stretches = chains_[name_.assign(record.chain.substr(0, 64))];
    bool follows_edit = false;
    if (!stretches.empty() && stretches.back().ends.file == place.file) {
      Stretch& latest = stretches.back();
      follows_edit = record.seq == latest.last.seq + 1;
      if (follows_edit && record.prev == latest.last.hash.text()) return latest;
      if (follows_edit) edited(latest, place);
      if (record.seq <= latest.last.seq)
        fault("order", text_of(place),
              fmt::format("record {} comes after record {}", record.seq, latest.last.seq));
    }
    return stretches.emplace_back(Stretch{.first = record.seq,
                                          .first_prev = std::string(record.prev.substr(0, 65)),
                                          .begins = place,
                                          .follows_edit = follows_edit});
  }

  void take_record(const AuditRecord& record, const RecordProof& proof, const LinePlace& place) {
    if (record.chain.empty() || record.seq == 0 || record.seq > INT64_MAX)
      return fault("edit", text_of(place), "the record is in no chain");
    Stretch& stretch = stretch_for(record, place);
    stretch.last = {record.seq, Digest::of(record.line)};
    stretch.prints.push_back(fingerprint_of(stretch.last.hash));
    stretch.ends = place;
    stretch.has_start |= record.action == "start";
    stretch.follows_removal |= record.action == "log-removed";
    stretch.has_run_record |= record.action == "run-record";
    stretch.is_agents |= record.action == "agent-start" || record.action == "agent-stop";
    if (record.action == "cut-short" || record.action == "run-record-lost") {
      incomplete(
          record.action == "cut-short" ? "cut-short" : "records-lost", text_of(place),
          fmt::format("{} of {}: {}", record.action, record.sandbox_label(), record.detail.substr(0, 200)));
    } else if (record.action == "records-lost") {
      stretch.losses.push_back({proof.after_seq, record.count, std::string(proof.after_hash.substr(0, 65))});
    } else if (record.action == "events-dropped" || record.action == "events-damaged") {
      incomplete("events-lost", text_of(place),
                 fmt::format("{} of {}: {}", std::max<std::uint64_t>(record.count, 1), record.sandbox_label(),
                             record.detail.substr(0, 200)));
    } else if (record.action == "checkpoint" && !keys_.empty() && is_signed(record, proof, place)) {
      ++result_.checkpoints;
      stretch.signed_to = record.seq;
      stretch.signed_losses = stretch.losses.size();
    }
    for (auto [anchor, end] = anchors_.equal_range(record.seq); anchor != end;) {
      const bool named = anchor->second.chain == record.chain;
      if (named && anchor->second.head != stretch.last.hash.text())
        fault("edit", text_of(place),
              fmt::format("this is not the record that {} names", anchor->second.file));
      anchor = named ? anchors_.erase(anchor) : std::next(anchor);
    }
  }

  bool is_signed(const AuditRecord& record, const RecordProof& proof, const LinePlace& place) {
    const auto key = std::ranges::find(keys_, proof.key_id, &EvidenceKey::id);
    const std::string ending = fmt::format(R"(,"signature":"{}"}})", proof.signature);
    if (key != keys_.end() && record.line.ends_with(ending) &&
        key->verify(kCheckpointType,
                    std::string(record.line.substr(0, record.line.size() - ending.size())) + '}',
                    proof.signature)) {
      return true;
    }
    fault("bad-signature", text_of(place),
          key == keys_.end() ? fmt::format("the checkpoint is signed by a key that was not given: {}",
                                           proof.key_id.substr(0, 64))
                             : "the checkpoint's signature does not hold");
    return false;
  }

  // Says whether the gap was declared, and the records before it tied to the chain again.
  bool bridge(const Stretch& earlier, const Stretch& later, const std::vector<DeclaredLoss>& losses) {
    const std::uint64_t from = earlier.last.seq + 1;
    const auto loss = std::ranges::find_if(losses, [&](const DeclaredLoss& one) {
      return one.after < from && later.first - 1 - one.after <= one.count;
    });
    const std::string what = from + 1 == later.first
                                 ? fmt::format("record {} is", from)
                                 : fmt::format("records {} to {} are", from, later.first - 1);
    if (loss == losses.end()) {
      fault("gap", text_of(later.begins), what + " missing before this line");
      return false;
    }
    incomplete("records-lost", text_of(later.begins),
               what + " missing, and the log says that they were lost");
    if (loss->after != earlier.last.seq) return false;
    if (loss->hash != earlier.last.hash.text()) edited(earlier, later.begins);
    return loss->hash == earlier.last.hash.text();
  }

  // Each line holds the hash of the one before, so the last that two stretches share speaks for them all.
  void compare_overlap(const Stretch& earlier, const Stretch& later) {
    const std::uint64_t shared = std::min(earlier.last.seq, later.last.seq);
    if (shared < later.first || earlier.prints[shared - earlier.first] == later.prints[shared - later.first])
      return;
    fault("edit", text_of(later.begins),
          fmt::format("records {} to {} differ from the copy that begins at {}: one of the two was changed",
                      later.first, shared, text_of(earlier.begins)));
  }

  // What lies before the first line and after the last, and the lines that run records name and no log has.
  void check_ends(const std::string& chain, const std::vector<Stretch>& stretches,
                  const std::vector<DeclaredLoss>& losses) {
    const auto is_lost = [&](std::uint64_t seq) {
      return std::ranges::any_of(losses, [&](const DeclaredLoss& loss) {
        return loss.after < seq && seq - loss.after <= loss.count;
      });
    };
    const auto any = [&](bool Stretch::* mark) { return std::ranges::any_of(stretches, mark); };
    const Stretch& first = stretches[0];
    if (first.first != 1) {
      incomplete("late-start", text_of(first.begins),
                 fmt::format("the chain's first {} records are in none of these files", first.first - 1));
      if (is_lost(first.first - 1) || first.follows_removal)
        incomplete("records-lost", text_of(first.begins),
                   "the log says that records before this line were lost");
    } else if (any(&Stretch::has_start) && !any(&Stretch::has_run_record) && !any(&Stretch::is_agents)) {
      incomplete(
          "no-end", text_of(stretches.back().ends),
          "this run has no run record: it is still going, or was killed, or its last records are missing");
    }
    std::erase_if(anchors_, [&](const auto& entry) {
      const RunAnchor& anchor = entry.second;
      if (anchor.chain != chain || !is_lost(anchor.seq)) return false;
      incomplete(
          "records-lost", anchor.file,
          fmt::format("the log says that record {}, which this run record names, was lost", anchor.seq));
      return true;
    });
  }

  // Stretches can overlap, since a node's records go both to a file and to standard output.
  void join(const std::string& chain, std::vector<Stretch>& stretches) {
    std::ranges::sort(stretches, {}, &Stretch::first);
    std::vector<DeclaredLoss> losses;
    for (const Stretch& stretch : stretches)
      std::copy_n(stretch.losses.begin(), keys_.empty() ? stretch.losses.size() : stretch.signed_losses,
                  std::back_inserter(losses));
    check_ends(chain, stretches, losses);

    std::multimap<std::uint64_t, std::size_t> by_end;
    std::vector<std::vector<std::size_t>> covers(stretches.size());  // those that each is tied to
    for (std::size_t at = 0; at < stretches.size(); ++at) {
      const Stretch& stretch = stretches[at];
      const auto [begin, end] = by_end.equal_range(stretch.first - 1);
      for (auto before = begin; before != end && covers[at].size() < kMaxSinks; ++before) {
        if (stretches[before->second].last.hash.text() == stretch.first_prev)
          covers[at].push_back(before->second);
      }
      if (begin != end && covers[at].empty() && !stretch.follows_edit)
        edited(stretches[begin->second], stretch.begins);
      if (at > 0 && by_end.rbegin()->first + 1 < stretch.first && result_.fault_count < kMaxFaults &&
          bridge(stretches[by_end.rbegin()->second], stretch, losses)) {
        covers[at].push_back(by_end.rbegin()->second);
      }
      if (at > 0) compare_overlap(stretches[by_end.rbegin()->second], stretch);
      by_end.emplace(stretch.last.seq, at);
    }
    if (!keys_.empty()) count_signed(stretches, covers);
  }

  void count_signed(std::vector<Stretch>& stretches, const std::vector<std::vector<std::size_t>>& covers) {
    const bool any_signed =
        std::ranges::any_of(stretches, [](const Stretch& one) { return one.signed_to != 0; });
    if (!any_signed)
      return fault("unsigned", text_of(stretches[0].begins),
                   "no checkpoint of this chain is signed by a key given");
    for (std::size_t at = stretches.size(); at-- > 0;) {
      const Stretch& stretch = stretches[at];
      const std::uint64_t covered = stretch.signed_to == 0 ? 0 : stretch.signed_to - stretch.first + 1;
      const std::uint64_t tail = stretch.last.seq - stretch.first + 1 - covered;
      result_.signed_records += covered;
      if (covered > 0) {
        for (const std::size_t earlier : covers[at])
          stretches[earlier].signed_to = stretches[earlier].last.seq;
      }
      if (tail > kMaxUnsigned) {
        fault("unsigned", text_of(stretch.ends),
              fmt::format("{} records up to here have no checkpoint, and postern signs every {}", tail,
                          kMaxUnsigned));
      } else if (tail > 0) {
        caveat("unsigned-tail", text_of(stretch.ends),
               fmt::format("the last {} records up to here are covered by no signature", tail));
      }
    }
  }

  const std::vector<EvidenceKey>& keys_;
  std::multimap<std::uint64_t, RunAnchor> anchors_;
  std::vector<std::string> files_;
  std::map<std::string, std::vector<Stretch>> chains_;
  std::string name_;
  Verification result_;
};

}  // namespace

Verification verify_logs(const std::vector<std::string>& logs, const std::vector<EvidenceKey>& keys,
                         const std::vector<std::string>& run_records) {
  std::vector<RunAnchor> anchors;
  anchors.reserve(run_records.size());
  for (const std::string& file : run_records) anchors.push_back(read_run_anchor(file, keys));
  Verifier verifier(keys, std::move(anchors));
  scan_logs(logs, [&](const auto&... line) { verifier.take(line...); });
  Verification result = verifier.finish();
  if (result.records == 0)
    throw Error("there is no audit record in {}", logs.size() == 1 ? logs[0] : "these files");
  return result;
}

}  // namespace postern
