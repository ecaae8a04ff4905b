// What `postern run` and the sandbox's first process say to each other.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/manager/credentials/trust.hpp"
#include "run/view.hpp"

namespace postern {

// The first process is postern itself, run afresh under this name so that its memory holds no secret.
constexpr std::string_view kInitName = "sandbox-init";
constexpr int kInitSocket = 3;
constexpr int kInitLaunchFile = 4;

struct Launch {
  std::vector<ViewStep> view;
  fs::path staging;
  bool accept_host_sockets = false;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  fs::path directory;
  std::vector<std::string> command;
  Environment environment;
  std::map<std::string, std::string> home_files;  // to make, by whole path
  std::vector<fs::path> private_folders;          // those whose losses are reported
  std::vector<int> blocked_signals;
  bool takes_terminal = false;  // the command gets a process group of its own, in the foreground
};

std::string encode_launch(const Launch& launch);
Launch decode_launch(std::string_view text);

struct Notice {
  enum class Kind : std::uint8_t {
    signal,          // to init: pass this signal on
    foreground,      // to init: give the command the terminal again
    warning,         // from init, with text
    ready,           // from an init with no command: the socket is its server's from here on
    failed,          // with text: the command was never started
    cannot_execute,  // with errno
    stopped,         // with the signal
    ended,           // with the wait status
    lost,            // with text: what was written to the private folders
  };

  Kind kind{};
  int value = 0;
  std::string text;
};

void send_notice(int socket, const Notice& notice);
// Waits for one. Nothing once the other end has gone.
std::optional<Notice> receive_notice(int socket);

// The body of the first process. If the launch has no command, it gives its socket to `serve`.
int run_init(void (*serve)(Descriptor socket));

struct FilterOptions {
  // The kernel lets a mount point be renamed from a namespace that lacks the mount.
  bool refuses_mount_namespaces = false;
  bool refuses_sockets = false;
};

// Refuses the calls that would get round the cgroup programs or reach the user's session.
void install_syscall_filter(FilterOptions options);

}  // namespace postern
