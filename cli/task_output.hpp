// What `postern task run` leaves in its folder, and prints.
#pragma once

#include "common/host/files.hpp"
#include "postern/task.hpp"

namespace postern {

// Throws Refused if the result would take the name of another file in a TaskFolder.
void check_result_name(const Task& task);

class TaskFolder {
 public:
  // Makes it now, so that no task runs whose work could not be saved.
  TaskFolder(fs::path path, const Task& task);
  TaskFolder(const TaskFolder&) = delete;
  TaskFolder& operator=(const TaskFolder&) = delete;
  ~TaskFolder();

  // Moves an earlier run's files aside, so that none can pass for this run's.
  void save(const TaskReport& report);
  // Call it after save().
  void print(const TaskReport& report, bool json) const;

 private:
  void move_earlier_run();
  void write(const char* what, const std::string& name, std::string_view content);
  std::string describe(const TaskReport& report) const;

  fs::path path_;
  std::string task_name_;
  std::string result_name_;
  Descriptor folder_;
  fs::path earlier_;  // where an earlier run's files went
  bool is_new_ = false;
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
