#include "cli/task_output.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <span>

#include "cli/output.hpp"
#include "common/json_codec.hpp"
#include "common/terminal_text.hpp"
#include "common/words.hpp"
#include "run/user.hpp"
#include "sdk/task/plan.hpp"

namespace postern {
namespace {

constexpr const char* kPatchName = "changes.patch";
constexpr const char* kRunRecordName = "run-record.json";
constexpr const char* kAuditName = "audit.jsonl";
constexpr const char* kReportName = "report.json";
constexpr const char* kUnjudgedName = "unjudged.patch";
constexpr const char* kMalformedName = "malformed-result.txt";
constexpr const char* kEarlierName = "earlier";
constexpr std::array kOwnNames{kPatchName,     kUnjudgedName, kMalformedName,
                               kRunRecordName, kAuditName,    kReportName};
constexpr std::size_t kMaxListedChanges = 20;

std::string_view verdict_word(TaskReport::Verdict verdict) {
  constexpr std::array kWords{"succeeded", "failed", "timed-out", "forbidden-change", "broken"};
  return kWords.at(static_cast<std::size_t>(verdict));
}

std::string_view change_word(FileChange::Kind kind) {
  constexpr std::array kWords{"added", "modified", "deleted"};
  return kWords.at(static_cast<std::size_t>(kind));
}

// JSON can hold only UTF-8.
std::string as_json_text(const std::string& text) {
  return is_utf8(text) ? text : printable(text);
}

void give_to_sudo_caller(const Descriptor& file) {
  if (::geteuid() != 0 || std::getenv("SUDO_UID") == nullptr ||
      std::getenv("SUDO_UID") == std::string_view("0"))
    return;
  const User user = User::for_sandbox();
  check(::fchown(file.get(), user.uid, user.gid), "give the task's files to {}", user.name);
}

// Returns an empty descriptor if the name is taken and `must_be_new`.
Descriptor make_subfolder(const Descriptor& parent, const fs::path& path, bool must_be_new) {
  const fs::path name = path.filename();
  const bool is_new = ::mkdirat(parent.get(), name.c_str(), 0755) == 0;
  if (!is_new && errno == EEXIST && must_be_new) return {};
  Descriptor folder(
      check(::openat(parent.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
            "make the folder {}", path.native()));
  if (is_new) give_to_sudo_caller(folder);
  return folder;
}

boost::json::array omissions_as_json(const std::vector<Omission>& omissions) {
  boost::json::array items;
  for (const auto& [path, reason] : omissions)
    items.emplace_back(boost::json::object{{"path", as_json_text(path)}, {"reason", as_json_text(reason)}});
  return items;
}

void add_omissions(std::vector<std::vector<std::string>>& rows, const char* label,
                   const std::vector<Omission>& omissions) {
  const std::size_t listed = std::min(omissions.size(), kMaxListedChanges);
  for (const auto& [path, reason] : std::span(omissions).first(listed))
    rows.push_back({label, path + ": " + reason});
  if (omissions.size() > listed)
    rows.push_back({"", fmt::format("and {} more, in {}", omissions.size() - listed, kReportName)});
}

boost::json::array denials_as_json(const std::vector<Denial>& denials) {
  boost::json::array items;
  for (const Denial& denial : denials) {
    boost::json::object item;
    const auto add = [&](const char* name, const std::string& text) {
      if (!text.empty()) item[name] = text;
    };
    add("destination", denial.destination), add("method", denial.method), add("path", denial.path);
    add("reason", denial.reason), add("rule", denial.rule), add("detail", denial.detail);
    add("hint", denial.hint);
    item["count"] = denial.count;
    items.emplace_back(std::move(item));
  }
  return items;
}

// Each reason's hint is given once, after the denials.
void add_denials(std::vector<std::vector<std::string>>& rows, const std::vector<Denial>& denials) {
  const std::size_t listed = std::min(denials.size(), kMaxListedChanges);
  std::map<std::string_view, std::string_view> hints;
  for (const Denial& denial : std::span(denials).first(listed)) {
    std::string text = denial.destination;
    for (const std::string& part : {denial.method, denial.path}) text += part.empty() ? "" : ' ' + part;
    text += ": " + denial.reason;
    if (!denial.rule.empty()) text += ", by the rule " + denial.rule;
    if (!denial.detail.empty()) text += " (" + denial.detail + ')';
    if (denial.count > 1) text += fmt::format(", {} times", denial.count);
    rows.push_back({"denied", text});
    if (!denial.hint.empty()) hints.emplace(denial.reason, denial.hint);
  }
  if (denials.size() > listed)
    rows.push_back({"", fmt::format("and {} more, in {}", denials.size() - listed, kReportName)});
  for (const auto& [reason, hint] : hints) rows.push_back({"hint", fmt::format("{}: {}", reason, hint)});
}

// "runRecord" becomes "run record".
std::string as_words(std::string_view key) {
  std::string words;
  for (const char& c : key) words += c >= 'A' && c <= 'Z' ? ' ' + to_lower({&c, 1}) : std::string(1, c);
  return words;
}

}  // namespace

void check_result_name(const Task& task) {
  if (std::ranges::count(kOwnNames, task.result) > 0 || task.result == kEarlierName)
    throw Refused(fmt::format("the result cannot be named {}, as a file of postern's is", task.result));
}

TaskFolder::TaskFolder(fs::path path, const Task& task)
    : path_(std::move(path)), task_name_(task.name), result_name_(harness::result_name(task)) {
  // A repository could commit a link of this name, and so choose where the sandbox's text is written.
  if (!path_.has_filename()) path_ = path_.parent_path();
  std::error_code error;
  if (fs::is_symlink(path_, error)) throw Error("{} is a link: give --output a real folder", path_.native());
  is_new_ = fs::create_directories(path_, error);
  if (error) throw Error("cannot make the folder {}: {}", path_.native(), error.message());
  folder_ = open_file(path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (is_new_) give_to_sudo_caller(folder_);
  check(::faccessat(folder_.get(), ".", W_OK, AT_EACCESS), "write in {}", path_.native());
  if (const fs::file_status earlier = fs::symlink_status(path_ / kEarlierName, error);
      fs::exists(earlier) && !fs::is_directory(earlier))
    throw Error("{} is in the way of a folder for earlier runs", (path_ / kEarlierName).native());
}

TaskFolder::~TaskFolder() {
  // This fails unless it is empty.
  if (is_new_) ::rmdir(path_.c_str());
}

void TaskFolder::write(const char* what, const std::string& name, std::string_view content) {
  const fs::path path = path_ / name;
  const Descriptor file(::openat(folder_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file || !write_all(file.get(), content)) {
    const int error = errno;
    if (file) ::unlinkat(folder_.get(), name.c_str(), 0);
    throw Error("cannot write {}: {}", path.native(), describe_errno(error));
  }
  give_to_sudo_caller(file);
  written_.emplace_back(what, path);
}

void TaskFolder::move_earlier_run() {
  std::vector<std::string> names(kOwnNames.begin(), kOwnNames.end());
  names.push_back(result_name_);
  std::erase_if(names, [&](const std::string& name) {
    return ::faccessat(folder_.get(), name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) != 0;
  });
  if (names.empty()) return;
  const Descriptor all = make_subfolder(folder_, path_ / kEarlierName, false);
  Descriptor one;
  for (unsigned number = 1; !one; ++number) {
    earlier_ = path_ / kEarlierName / std::to_string(number);
    one = make_subfolder(all, earlier_, true);
  }
  for (const std::string& name : names)
    check(::renameat(folder_.get(), name.c_str(), one.get(), name.c_str()), "move {} to {}", name,
          earlier_.native());
}

void TaskFolder::save(const TaskReport& report) {
  // Runs that share the folder take turns.
  ::flock(folder_.get(), LOCK_EX);
  move_earlier_run();
  // The work comes first, in case the disk fills.
  if (report.patch) write("patch", kPatchName, *report.patch);
  if (report.unjudged_patch) write("unjudgedPatch", kUnjudgedName, *report.unjudged_patch);
  if (report.result) write("result", result_name_, *report.result);
  if (report.malformed_result) write("malformedResult", kMalformedName, *report.malformed_result);
  if (!report.evidence.run_record.empty()) write("runRecord", kRunRecordName, report.evidence.run_record);
  if (!report.evidence.audit.empty()) write("audit", kAuditName, report.evidence.audit);
  denials_ = denials_in(report.evidence);
  write("report", kReportName, describe(report) + "\n");
  written_.pop_back();
}

std::string TaskFolder::describe(const TaskReport& report) const {
  boost::json::object whole{
      {"task", task_name_}, {"runId", report.run_id}, {"verdict", verdict_word(report.verdict)}};
  if (!report.reason.empty()) whole["reason"] = as_json_text(report.reason);
  if (report.exit_status) whole["exitStatus"] = *report.exit_status;
  if (!report.commit.empty()) whole["commit"] = report.commit;
  boost::json::array& neutralized = whole["neutralized"].emplace_array();
  for (const std::string& path : report.neutralized) neutralized.emplace_back(as_json_text(path));
  boost::json::array& changes = whole["changes"].emplace_array();
  for (const FileChange& change : report.changes) {
    boost::json::object item{{"path", as_json_text(change.path)}, {"change", change_word(change.kind)}};
    if (!change.objection.empty()) item["objection"] = as_json_text(change.objection);
    changes.emplace_back(std::move(item));
  }
  whole["ignoredChanges"] = report.ignored_changes;
  if (!report.folder.empty()) whole["folder"] = as_json_text(report.folder);
  whole["notCopied"] = omissions_as_json(report.not_copied);
  whole["notKept"] = omissions_as_json(report.not_kept);
  whole["denials"] = denials_as_json(denials_);
  if (!earlier_.empty()) whole["earlierRun"] = as_json_text(earlier_);
  if (!report.evidence.problem.empty()) whole["evidenceProblem"] = as_json_text(report.evidence.problem);
  boost::json::object& files = whole["files"].emplace_object();
  for (const auto& [what, path] : written_) files[what] = as_json_text(path);
  return boost::json::serialize(whole);
}

void TaskFolder::print(const TaskReport& report, bool json) const {
  if (json) return print_json(describe(report));
  std::vector<std::vector<std::string>> rows{{"verdict", std::string(verdict_word(report.verdict))},
                                             {"run", report.run_id}};
  if (!report.commit.empty()) rows.push_back({"commit", report.commit});
  if (!report.neutralized.empty())
    rows.push_back({"neutralised", fmt::format("{} paths", report.neutralized.size())});
  add_omissions(rows, "not copied", report.not_copied);
  std::vector<FileChange> changes = report.changes;
  std::ranges::sort(changes, {}, [](const FileChange& change) {
    return std::pair(change.objection.empty(), std::string_view(change.path));
  });
  if (changes.size() > kMaxListedChanges) changes.resize(kMaxListedChanges);
  for (const FileChange& change : changes) {
    rows.push_back({std::string(change_word(change.kind)),
                    change.path + (change.objection.empty() ? "" : "  NOT PERMITTED: " + change.objection)});
  }
  if (const std::size_t more = report.changes.size() - changes.size(); more > 0)
    rows.push_back({"", fmt::format("and {} more, in {}", more, kReportName)});
  add_omissions(rows, "not kept", report.not_kept);
  add_denials(rows, denials_);
  for (const auto& [what, path] : written_) rows.push_back({as_words(what), path});
  if (!earlier_.empty()) rows.push_back({"earlier run", earlier_});
  print_table(rows);
}

CommandEcho::~CommandEcho() {
  if (!line_.empty()) show();
}

void CommandEcho::take(std::string_view bytes) {
  constexpr std::size_t kMaxLineLength = 16384;
  for (const char c : bytes) {
    if (c != '\n') line_ += c == '\t' ? ' ' : c;
    if (c == '\n' || line_.size() >= kMaxLineLength) show();
  }
}

// The bar keeps a line from passing for one of postern's, or for a `::command` to a CI system.
void CommandEcho::show() {
  if (line_.ends_with('\r')) line_.pop_back();
  write_all(STDERR_FILENO, fmt::format("| {}\n", for_terminal(std::exchange(line_, ""))));
}

}  // namespace postern
