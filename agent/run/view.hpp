// The files that a command under `postern run` sees, as a list of mounts.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "agent/host/mounts.hpp"
#include "agent/run/user.hpp"

namespace postern {

// Where the sandbox finds its trust files.
constexpr const char* kTrustPath = "/run/postern";

struct ViewStep {
  // Of two steps on one path, the later kind ends on top.
  enum class Kind : std::uint8_t {
    host,     // a mount of the host's, read-only, with its sockets and pipes cut off
    scratch,  // empty and writable
    home,     // the same, for the user alone
    devices,
    processes,
    system,
    writable,
    read_only,
    link,    // to `source`, if nothing is there
    text,    // a file that holds `source`
    masked,  // unreadable, if it is there at all
  };

  Kind kind{};
  fs::path target;
  std::string source;
  bool cuts_sockets = false;  // for a read-only folder, where its file system allows
};

constexpr std::array<std::string_view, 11> json_names(ViewStep::Kind) {
  return {"host",     "scratch",  "home", "devices", "processes", "system",
          "writable", "readOnly", "link", "text",    "masked"};
}

void json_fields(ViewStep& step, auto& visit) {
  visit("kind", step.kind), visit("target", step.target), visit("source", step.source);
  visit("cutsSockets", step.cuts_sockets);
}

struct ViewRequest {
  fs::path workspace;  // may be empty
  std::vector<fs::path> read_only;
  std::vector<fs::path> writable;
  std::vector<fs::path> secret;     // never visible
  std::vector<fs::path> unwritten;  // never writable, since they decide what the next run may do
  fs::path trust_directory;
};

class View {
 public:
  // Throws Error on a path that is missing or cannot be shared.
  View(const ViewRequest& request, const User& user);

  const std::vector<ViewStep>& steps() const { return steps_; }
  // Is the host's file at this path out of the sandbox's sight?
  bool hides(const fs::path& path) const;
  // Would sharing this folder show a whole home, all temporary files, or more?
  static bool is_too_wide(const fs::path& folder, const User& user);

 private:
  const ViewStep* enclosing(const fs::path& path) const;
  bool is_writable(const fs::path& path) const;
  void refuse_writable_links(const fs::path& path, int links_left = 8) const;
  void hide(const fs::path& folder);
  void share(const fs::path& path, ViewStep::Kind kind, std::string_view flag);
  void protect(const fs::path& path, ViewStep::Kind kind);
  void protect_repository(const fs::path& folder);
  void protect_git_folder(const fs::path& git);
  void add_host_mounts();
  std::vector<fs::path> names_of(const fs::path& path) const;

  std::vector<Mount> mounts_;
  std::vector<ViewStep> steps_;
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
