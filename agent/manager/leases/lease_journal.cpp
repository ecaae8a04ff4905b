#include "agent/manager/leases/lease_journal.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "common/host/mounts.hpp"
#include "common/minting/job_json.hpp"

namespace postern {

void json_fields(Subject& subject, auto& visit) {
  visit("id", subject.id), visit("name", subject.name), visit("runId", subject.run_id);
  visit("policyName", subject.policy_name), visit("policyDigest", subject.policy_digest);
  visit("namespace", subject.namespace_name), visit("uid", subject.uid);
}

void json_fields(Order& order, auto& visit) {
  visit("credential", order.credential), visit("identity", order.identity), visit("source", order.source);
  visit("keyFiles", order.key_files), visit("unmasked", order.unmasked, Presence::added);
  visit("signs", order.signs, Presence::added);
}

void json_fields(LeaseRecord& record, auto& visit) {
  visit("version", record.version), visit("name", record.name), visit("subject", record.subject);
  visit("order", record.order), visit("running", record.running), visit("started", record.started);
  visit("grant", record.grant), visit("expiry", record.expiry), visit("lapse", record.lapse);
  visit("due", record.due), visit("failures", record.failures), visit("failure", record.failure);
  visit("unanswered", record.unanswered), visit("minted", record.minted), visit("retired", record.retired);
  visit("foundAbsent", record.found_absent);
}

namespace {

constexpr const char* kFolder = "leases";
constexpr const char* kRecordFile = "lease.json";

LeaseRecord read_record(const fs::path& file) {
  const boost::json::value json = parse_json(read_file(file));
  const boost::json::value* version = json.is_object() ? json.get_object().if_contains("version") : nullptr;
  if (version == nullptr || *version != kLeaseVersion)
    throw Error("this postern reads version {}", kLeaseVersion);
  LeaseRecord record;
  from_json(json, "the lease", record);
  return record;
}

}  // namespace

Instant instant_now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

void LeaseEntry::save(const LeaseRecord& record) const {
  replace_file(folder_ / kRecordFile, encode_secret_json(record).reveal(), 0600);
}

// The record goes first: with no report beside it, it would say that a job never ran.
void LeaseEntry::erase() const {
  remove_tree(folder_ / kRecordFile);
  remove_tree(folder_);
}

// Held while a lease's folder is made or judged, so that none is adopted before it has its own lock.
Descriptor LeaseJournal::lock() const {
  Descriptor home = open_file(home_, O_RDONLY | O_DIRECTORY);
  check(::flock(home.get(), LOCK_EX), "lock {}", home_.native());
  return home;
}

LeaseEntry LeaseJournal::add(const LeaseRecord& record) const {
  if (!fs::exists(home_)) make_directory(home_, 0700);
  const Descriptor held = lock();
  ensure_on(home_ / kFolder, FileSystem::tmpfs);
  const fs::path folder = home_ / kFolder / record.name;
  make_directory(folder, 0700);
  LeaseEntry entry(folder, try_lock(folder));
  entry.save(record);
  return entry;
}

std::vector<LeaseJournal::Orphan> LeaseJournal::adopt(std::vector<std::string>& unreadable) const {
  std::vector<Orphan> orphans;
  if (!fs::exists(home_ / kFolder)) return orphans;
  const Descriptor held = lock();
  for (const std::string& name : list_directory(home_ / kFolder)) {
    const fs::path folder = home_ / kFolder / name;
    try {
      Descriptor own = try_lock(folder);
      if (!own) continue;
      LeaseEntry entry(folder, std::move(own));
      if (fs::exists(folder / kRecordFile)) {
        orphans.push_back({std::move(entry), read_record(folder / kRecordFile)});
      } else {
        entry.erase();
      }
    } catch (const Error& error) {
      if (!fs::exists(folder)) continue;  // its holder has just finished with it
      unreadable.push_back(
          fmt::format("cannot read the lease {} ({}): run the version of postern that wrote it",
                      folder.native(), error.what()));
    }
  }
  return orphans;
}

}  // namespace postern
