// Writes a task's output folder from a child process, which keeps the privileges that the task gives up.
//
// The child holds one folder open, creates only the files that it was told of at its start, and never looks
// at their content. Every call throws Error.
#pragma once

#include <optional>

#include "common/host/files.hpp"
#include "common/messages/channel.hpp"

namespace postern {

class FolderWriter {
 public:
  static constexpr const char* kEarlierName = "earlier";

  // Makes the folder if it is missing. The caller must have one thread.
  FolderWriter(const fs::path& path, const std::vector<std::string>& names);
  FolderWriter(const FolderWriter&) = delete;
  FolderWriter& operator=(const FolderWriter&) = delete;
  // Removes the folder if it is new and still empty.
  ~FolderWriter();

  const fs::path& path() const { return path_; }
  // Call it once, before write(). Returns where the files of those names went; empty if there were none.
  fs::path move_earlier_run();
  void write(const std::string& name, std::string_view content);

 private:
  std::string ask(std::string_view request);

  fs::path path_;
  std::optional<Channel> channel_;
  pid_t child_ = 0;
};

}  // namespace postern
