// What a run must finish in its workspace. It is on disk, so that a later run can finish it after a crash.
#pragma once

#include <string>
#include <vector>

#include "run/user.hpp"
#include "run/workspace/survey.hpp"

namespace postern {

constexpr const char* kJournalsDirectory = "/var/lib/postern/runs";

struct WorkspaceJournal {
  User user;
  std::vector<gid_t> groups;
  fs::path cgroup;           // the sandbox's
  std::uint64_t volume = 0;  // see volume_of()
  std::vector<fs::path> policies;
  workspace::Survey survey;
  std::string failure;  // why the survey stopped; then no sandbox was started
};

// A journal is in use for as long as its file is locked.
Descriptor create_journal(const std::string& id);
void write_journal(int file, const WorkspaceJournal& journal);
// Throws Error if it was never written.
WorkspaceJournal read_journal(int file);
void remove_journal(int file);
// Locked, and only those whose workspaces are here. After 30 days, the others are removed.
std::vector<Descriptor> abandoned_journals();

// Tells one tmpfs from another at the same path. It is 0 for other file systems.
std::uint64_t volume_of(const fs::path& path);

}  // namespace postern
