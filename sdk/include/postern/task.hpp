// A task: one command on a copy of a repository, from the clone to the patch, on any Driver.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "postern/driver.hpp"

namespace postern {

// It has a URL or a path.
struct Repository {
  std::string url;
  std::string path;  // a git checkout or a folder of one, of which a commit is taken; or a plain folder
  std::string ref = "HEAD";
  unsigned depth = 1;  // 0 for the whole history
};

struct Task {
  std::string name;
  SandboxSpec sandbox;  // run_task() sets its lifetime
  std::optional<Repository> repository;
  std::optional<std::string> input;          // JSON
  std::map<std::string, std::string> files;  // by name, for the folder that holds the input
  std::string preamble;                      // added to that of each `llm` block
  std::vector<std::string> neutralize;       // more names to remove
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::string result;  // the name of a file that the command must leave; if empty, result.json is optional
  std::vector<std::string> may_change;  // patterns; with none, any change fails the task
  std::vector<std::string> ignore;      // changes here are dropped
  std::chrono::seconds time_limit{1800};
  std::chrono::seconds setup_limit{600};  // for each step before and after the command

  // `parameters` outrank the file's. Throws Refused, with the line.
  static Task from_file(const std::string& path, const std::map<std::string, std::string>& parameters = {});
};

// Throws Refused if the task is invalid, or lacks what its tier demands. It needs no root, and reads no
// secret: run_task() may still refuse the secrets, the run ID, or what its driver cannot do.
void check_task(const Task& task);

struct FileChange {
  enum class Kind { added, modified, deleted };

  std::string path;  // from the sandbox: it can hold any byte
  Kind kind = Kind::modified;
  std::string objection;  // empty if it is permitted
};

struct Omission {
  std::string path;  // from a repository or the sandbox: it can hold any byte
  std::string reason;
};

struct TaskReport {
  enum class Verdict { succeeded, failed, timed_out, forbidden_change, broken };

  Verdict verdict = Verdict::broken;
  std::string reason;  // unless it succeeded
  std::string run_id;
  std::string commit;
  std::optional<int> exit_status;
  std::vector<std::string> neutralized;
  std::vector<FileChange> changes;
  std::size_t ignored_changes = 0;
  std::optional<std::string> result;
  std::optional<std::string> patch;  // only if it succeeded, and has a repository
  Evidence evidence;
  // Unless it succeeded: the changes so far, permitted or not. Nobody should apply them unread.
  std::optional<std::string> unjudged_patch;
  std::optional<std::string> malformed_result;  // a result that should have been JSON
  // The folder of the repository that was copied, with a final slash; empty for the top. A patch's paths
  // begin with it, and this report's do not.
  std::string folder;
  std::vector<Omission> not_copied;  // what the sandbox did not get of the repository
  std::vector<Omission> not_kept;    // what the command wrote, and no patch or result holds
};

// Refusals of one kind. The sandbox chose the first three texts and `detail`: they can hold any character.
struct Denial {
  std::string destination;  // a host or an address, with its port
  std::string method;
  std::string path;
  std::string reason;
  std::string rule;
  std::string detail;  // of the first
  std::string hint;    // what to change
  std::uint64_t count = 0;
};

// In the order in which they first came. Past 100 kinds, new ones have only a destination and a reason; past
// 200, the destination is "(others)".
std::vector<Denial> denials_in(const Evidence& evidence);

struct TaskOptions {
  std::string program;  // as in LocalOptions: it runs git on this machine
  std::function<void(std::string_view)> on_output;
  std::function<void(std::string_view)> on_errors;
  std::stop_token stop;  // ends the command, and still takes back its result and changes
};

// Starts `driver`, and closes it whatever happens. Throws Refused before the command has run; any other
// failure is a verdict. Closing the driver from another thread ends the task, and loses its changes.
TaskReport run_task(const Task& task, Driver& driver, const TaskOptions& options = {});

// As run_task(), which reads what the sandbox sends with its caller's privileges. If the caller is root, this
// gives root up once the sandbox has started, and before anything is read from it. That holds for the whole
// process and for good, so open what you will need first. Where no other user can be had, the caller stays
// user 0 and loses its capabilities. Throws Refused if the new user cannot run git. L1 keeps root.
//
// A change of user reaches every thread, and takes their capabilities unless a secure bit keeps them. But
// only the calling thread, and those that it starts later, get no_new_privs and lose the bounding set; and if
// the user stays 0, the others keep their capabilities too. So end your other threads in `on_dropped`, and
// start them anew. It is called on the calling thread after the drop, before anything is read from the
// sandbox.
TaskReport run_task_dropping_root(const Task& task, Driver& driver, const TaskOptions& options = {},
                                  const std::function<void()>& on_dropped = {});

}  // namespace postern
