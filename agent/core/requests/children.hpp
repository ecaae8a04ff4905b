// How the core starts the agent's other programs: their names, and their descriptors.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace postern {

enum class Front : std::uint8_t { control, metrics, probes, csi, watch };

// The name under which a front's program is started says which front it is to be.
constexpr std::string_view kControlName = "postern-control";
constexpr std::string_view kMetricsName = "postern-metrics";
constexpr std::string_view kProbesName = "postern-probes";
constexpr std::string_view kCsiName = "postern-csi";
constexpr std::string_view kWatchName = "postern-watch";

constexpr std::array<std::string_view, 5> json_names(Front) {
  return {kControlName, kMetricsName, kProbesName, kCsiName, kWatchName};
}

constexpr std::string_view name_of(Front front) {
  return json_names(front).at(static_cast<std::size_t>(front));
}

constexpr int kManagerSocket = 3;  // of a front or a compiler
constexpr int kCoreSocket = 4;     // of the manager, and of the control socket's front
constexpr int kFirstListener = 5;  // of a front; any others follow

// `postern agent` leaves the core's settings on standard input, and the manager's here. The core does not
// read those, and they become the manager's standard input.
constexpr int kManagerSettings = 3;
// The manager holds the agent's lock too, so that the next agent waits for both.
constexpr int kManagersLock = 3;
// The manager needs the state's path before it reads anything.
constexpr const char* kStateVariable = "POSTERN_STATE";

}  // namespace postern
