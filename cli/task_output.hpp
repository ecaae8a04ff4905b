// What `postern task run` leaves in its folder, and prints.
#pragma once

#include "cli/folder_writer.hpp"
#include "common/host/files.hpp"
#include "postern/task.hpp"

namespace postern {

// Throws Refused if the result would take the name of another file in a TaskFolder.
void check_result_name(const Task& task);

class TaskFolder {
 public:
  // Makes it now, so that no task runs whose work could not be saved.
  TaskFolder(const fs::path& path, const Task& task);

  // Moves an earlier run's files aside, so that none can pass for this run's.
  void save(const TaskReport& report);
  // Call it after save().
  void print(const TaskReport& report, bool json) const;

 private:
  void write(const char* what, const std::string& name, std::string_view content);
  std::string describe(const TaskReport& report) const;

  std::string task_name_;
  std::string result_name_;
  FolderWriter writer_;
  fs::path earlier_;  // where an earlier run's files went
  std::vector<Denial> denials_;
  std::vector<std::pair<std::string, fs::path>> written_;
};

// Shows a command's output on standard error, line by line, with nothing that a terminal would act on.
class CommandEcho {
 public:
  CommandEcho() = default;
  CommandEcho(const CommandEcho&) = delete;
  CommandEcho& operator=(const CommandEcho&) = delete;
  ~CommandEcho();

  void take(std::string_view bytes);

 private:
  void show();

  std::string line_;
};

}  // namespace postern
