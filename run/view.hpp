// The files that a command under `postern run` sees, as a list of mounts.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "common/host/mounts.hpp"
#include "run/home_tools.hpp"
#include "run/user.hpp"
#include "run/workspace/guards.hpp"

namespace postern {

// Where the sandbox finds its trust files.
constexpr const char* kTrustPath = "/run/postern";

struct ViewStep {
  // Of two steps on one path, the later kind ends on top.
  enum class Kind : std::uint8_t {
    host,      // a mount of the host's, read-only, with its sockets and pipes cut off
    left_out,  // empty, in place of a host mount, to hide what that mount covers
    scratch,   // empty; with a `source`, or unless it is named tmp, only root can write there
    home,      // the same, for the user alone; or, with a `source`, that folder
    devices,
    processes,
    system,
    pinned,  // `source` cannot be renamed or removed; the mounts for that lie covered, below the target
    writable,
    read_only,
    frozen,  // the folder shows the names that it has now, less those in `without`
    link,    // to `source`, if nothing is there
    text,    // a file that holds `source`
    masked,  // unreadable, if it is there at all
  };

  Kind kind{};
  fs::path target;
  std::string source;
  bool cuts_sockets = false;  // for a read-only folder, where its file system allows
  std::vector<std::string>
      without;  // relative paths to leave out of a frozen folder, or one that cuts sockets
};

constexpr std::array<std::string_view, 14> json_names(ViewStep::Kind) {
  return {"host",   "leftOut",  "scratch",  "home",   "devices", "processes", "system",
          "pinned", "writable", "readOnly", "frozen", "link",    "text",      "masked"};
}

void json_fields(ViewStep& step, auto& visit) {
  visit("kind", step.kind), visit("target", step.target), visit("source", step.source);
  visit("cutsSockets", step.cuts_sockets), visit("without", step.without);
}

struct ViewRequest {
  fs::path workspace;  // may be empty
  std::vector<fs::path> read_only;
  std::vector<fs::path> writable;
  std::vector<fs::path> secret;  // never visible, however they are saved
  std::vector<fs::path> masked;  // what only postern writes
  std::vector<fs::path> policies;
  fs::path trust_directory;  // may be empty
  workspace::Mounts repositories;
  HomeTools tools;
};

class View {
 public:
  // Throws Error on a path that is missing or cannot be shared.
  View(const ViewRequest& request, const User& user);

  const std::vector<ViewStep>& steps() const { return steps_; }
  // Is the host's file at this path out of the sandbox's sight?
  bool hides(const fs::path& path) const;
  // Is this a shared path, or a folder above one?
  bool leads_to_shared(const fs::path& path) const;
  // The shared paths that the sandbox can write, the workspace first; and those below them that it cannot.
  const std::vector<fs::path>& writable_paths() const { return writable_; }
  std::vector<fs::path> unwritable_paths() const;
  // Is a file that is made here the sandbox's own, and gone afterwards?
  bool is_private(const fs::path& path) const;
  // These two are for a file that is named once the command runs, under any of the file's names. They throw
  // Error if the path has a link that the sandbox could have made.
  bool lets_write(const fs::path& file) const;
  bool keeps_hidden(const fs::path& file) const;
  // Would sharing this folder show a whole home, all temporary files, or more?
  static bool is_too_wide(const fs::path& folder, const User& user);

 private:
  const ViewStep* enclosing(const fs::path& path) const;
  bool is_writable(const fs::path& path) const;
  void refuse_writable_links(const fs::path& path, int links_left = 8) const;
  void hide(const fs::path& folder);
  void share(const fs::path& path, ViewStep::Kind kind, std::string_view flag);
  void add_repositories(const workspace::Mounts& mounts);
  void add_tools(const HomeTools& tools);
  void close_folder_above(const fs::path& shared);
  void protect_secret(const fs::path& path);
  void freeze(const fs::path& folder, const std::string& without);
  void mask(const fs::path& path);
  void pin(const fs::path& path);
  void add_trust(const fs::path& directory);
  void add_account(const User& user);
  void add_host_mounts();
  std::vector<fs::path> names_of(const fs::path& path) const;
  std::vector<fs::path> names_inside(const fs::path& file) const;

  std::vector<Mount> mounts_;
  std::vector<ViewStep> steps_;
  std::vector<fs::path> writable_;
  std::set<fs::path> pinned_;
};

struct ViewBuilding {
  fs::path staging;  // an empty folder
  uid_t uid = 0;
  gid_t gid = 0;
  bool accept_host_sockets = false;
  std::function<void(const std::string&)> warn;
};

// Makes the view the calling process's root. It must be root, in a mount namespace of its own.
void enter_view(const std::vector<ViewStep>& steps, const ViewBuilding& building);

}  // namespace postern
