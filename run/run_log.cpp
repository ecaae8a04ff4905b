#include "run/run_log.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/manager/lifecycle/sandbox.hpp"
#include "common/host/mounts.hpp"
#include "common/json_codec.hpp"

namespace postern {

// What a sweep needs in order to finish a log. Like the sums that the run record is made of, it is where only
// root can write: the sweep reads nothing from the log, and so signs nothing that was put there.
struct LogWill {
  fs::path log;
  std::string log_identity, folder_identity;
  uid_t owner = 0;
  gid_t readers = 0;
};

void json_fields(LogWill& will, auto& visit) {
  visit("log", will.log), visit("logIdentity", will.log_identity),
      visit("folderIdentity", will.folder_identity);
  visit("owner", will.owner), visit("readers", will.readers);
}

namespace {

// For how long sweeps try to finish a log.
constexpr std::chrono::hours kWillLifetime{24};

fs::path will_file(const NodeSettings& node) {
  return private_directory(node) / "log.json";
}

fs::path key_copy(const NodeSettings& node) {
  return private_directory(node) / "signing.pem";
}

// An inode's number alone is soon another file's. Empty if there is no file.
std::string identity_of(const Descriptor& file) {
  struct statx info{};
  if (::statx(file.get(), "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO | STATX_BTIME, &info) != 0) return {};
  return fmt::format("{} {}:{} {} {}.{}", info.stx_mode & S_IFMT, info.stx_dev_major, info.stx_dev_minor,
                     info.stx_ino, info.stx_btime.tv_sec, info.stx_btime.tv_nsec);
}

// If the log is no longer the file that the run had, its last records get a file among the run records.
Descriptor reopen_log(const LogWill& will, const Descriptor& folder, const RunFolder& runs,
                      const NodeSettings& node) {
  const Descriptor log(::openat(folder.get(), will.log.filename().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (identity_of(log) == will.log_identity) return open_file(path_of(log.get()), O_RDWR | O_APPEND);
  runs.make();
  return open_audit_file(runs.path() / (node.state_directory.filename().native() + ".jsonl"), will.readers);
}

void record_waiting_events(const NodeSettings& node, AuditLog& audit) {
  EventLoop loop;
  for (const Subject& subject : audit.living()) {
    const fs::path directory = sandbox_directory(node, subject.id);
    const std::optional<Record> record = load_record(directory);
    if (!record) continue;
    Journal journal(loop, audit, directory);
    journal.identify(subject_of(*record));
    journal.collect_all();
    journal.write_sums();
  }
}

bool carry_out(const LogWill& will, const NodeSettings& node) {
  const Descriptor folder(::open(will.log.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (identity_of(folder) != will.folder_identity) return true;
  const RunFolder runs{.log = will.log, .owner = will.owner, .readers = will.readers};
  AuditOptions options{.run_folder = runs, .quiet = true};
  if (fs::exists(key_copy(node))) options.key = EvidenceKey::read_private(key_copy(node));
  AuditLog audit({}, node.name, std::move(options));
  audit.add_sink(AuditSink(reopen_log(will, folder, runs, node)));
  audit.continue_sequence(node.state_directory / "sequence");
  audit.keep_runs(runs_directory(node));
  record_waiting_events(node, audit);
  for (const Subject& subject : audit.living()) {
    audit.write(subject,
                Note{.action = "cut-short", .detail = "what was open, or still in the kernel, is missing"});
    audit.write(subject, Note{.action = "end", .detail = "cut short: postern did not see it to its end"});
  }
  return audit.finish();
}

}  // namespace

RunLog::RunLog(const NodeSettings& node, std::vector<Descriptor> files, const AuditOptions& options,
               std::optional<Rotation> rotation)
    : will_(will_file(node)), audit_({}, node.name, options) {
  if (const std::optional<RunFolder>& runs = options.run_folder) {
    const LogWill will{runs->log, identity_of(files.at(0)),
                       identity_of(open_audit_folder(runs->log.parent_path())), runs->owner, runs->readers};
    ensure_on(private_directory(node), FileSystem::tmpfs);
    if (options.key) replace_file(key_copy(node), options.key->private_pem().reveal(), 0600);
    replace_file(will_, encode_json(will), 0600);
    audit_.add_sink(rotation ? AuditSink(runs->log, *rotation)
                             : AuditSink(std::move(files[0]), runs->log, runs->readers));
    files.erase(files.begin());
  }
  for (Descriptor& file : files) audit_.add_sink(AuditSink(std::move(file)));
}

RunLog::~RunLog() {
  try {
    if (audit_.finish() && audit_.living().empty()) ::unlink(will_.c_str());
  } catch (const Error&) {
    // A sweep tries again.
  }
}

bool finish_run_log(const NodeSettings& node) {
  const std::optional<std::string> text = try_read_file(will_file(node));
  try {
    if (!text || carry_out(decode_json<LogWill>(*text), node)) return true;
  } catch (const Error&) {
    // Its disk may be too full even for a new file.
  }
  const fs::path first_failure = private_directory(node) / "unfinished";
  const Descriptor mark(::open(first_failure.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  std::error_code error;
  return fs::last_write_time(first_failure, error) + kWillLifetime < fs::file_time_type::clock::now();
}

}  // namespace postern
