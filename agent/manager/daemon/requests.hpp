// What the fronts may ask of the manager. request_table.cpp says which front may ask what.
//
// A front has a stream socket to the manager, which carries Channel frames:
//
//   request   "ID NAME\n", then the request as JSON
//   done      "ID\n", then its Reply as JSON
//   failed    "ID STATUS\n", then a message
//
// Replies come in any order.
#pragma once

#include <cstdint>
#include <string_view>

#include "agent/core/pods/account.hpp"
#include "agent/core/requests/children.hpp"
#include "agent/manager/lifecycle/denial_list.hpp"
#include "agent/manager/lifecycle/status.hpp"
#include "agent/manager/pods/coverage_report.hpp"
#include "agent/manager/pods/publication.hpp"
#include "common/host/log.hpp"

namespace postern {

enum class Peer : std::uint8_t { control, status, csi, watch };

// A front that has twice as many, or leaves as many replies unread, is killed.
constexpr std::size_t kMaxOpenRequests = 1024;

// The statuses of a failed request. They are HTTP's.
constexpr unsigned kRefused = 400;
constexpr unsigned kForbidden = 403;
constexpr unsigned kNotFound = 404;
constexpr unsigned kFailed = 500;
constexpr unsigned kNotYet = 503;

}  // namespace postern

namespace postern::request {

struct Nothing {};
void json_fields(Nothing&, auto&) {}

// Of every front.

// It is confined, and about to serve.
struct Start : Nothing {
  static constexpr std::string_view kName = "start";
  using Reply = LogLevel;
};

struct Log {
  static constexpr std::string_view kName = "log";
  using Reply = Nothing;
  LogLevel level{};
  std::string text;
};
void json_fields(Log& log, auto& visit) {
  visit("level", log.level), visit("text", log.text);
}

// Of the control socket, as docs/api.md describes them.

struct GetNode : Nothing {
  static constexpr std::string_view kName = "get-node";
  using Reply = NodeStatus;
};

struct GetRecords {
  static constexpr std::string_view kName = "get-records";
  using Reply = std::string;
  std::string chain;
  std::uint64_t after = 0;
};
void json_fields(GetRecords& get, auto& visit) {
  visit("chain", get.chain), visit("after", get.after);
}

struct AddSandbox {
  static constexpr std::string_view kName = "add-sandbox";
  using Reply = SandboxStatus;
  SandboxSettings settings;
  pid_t caller = 0;
};
void json_fields(AddSandbox& add, auto& visit) {
  visit("settings", add.settings), visit("caller", add.caller);
}

struct ForSandbox {
  using Reply = SandboxStatus;
  std::string key;  // its name or ID
  SandboxSettings change;
  bool force = false;
};
void json_fields(ForSandbox& order, auto& visit) {
  visit("key", order.key), visit("change", order.change), visit("force", order.force);
}

struct GetSandbox : ForSandbox {
  static constexpr std::string_view kName = "get-sandbox";
};
struct UpdateSandbox : ForSandbox {
  static constexpr std::string_view kName = "update-sandbox";
};
struct RemoveSandbox : ForSandbox {
  static constexpr std::string_view kName = "remove-sandbox";
};
struct ReplaceWorker : ForSandbox {
  static constexpr std::string_view kName = "replace-worker";
};

struct GetDenials : ForSandbox {
  static constexpr std::string_view kName = "get-denials";
  using Reply = DenialList;
};

struct TryGrant {
  static constexpr std::string_view kName = "try-grant";
  using Reply = Nothing;
  std::string key;
  GrantedRule grant;
};
void json_fields(TryGrant& order, auto& visit) {
  visit("key", order.key), visit("grant", order.grant);
}

struct BindPod {
  static constexpr std::string_view kName = "bind-pod";
  using Reply = SandboxStatus;
  std::string space;
  std::string name;
  SandboxSettings change;
};
void json_fields(BindPod& bind, auto& visit) {
  visit("namespace", bind.space), visit("name", bind.name), visit("change", bind.change);
}

// Of the status server.

struct FlowCount {
  std::string layer;
  std::string verdict;
  std::string reason;
  std::uint64_t count = 0;
};
void json_fields(FlowCount& flows, auto& visit) {
  visit("layer", flows.layer), visit("verdict", flows.verdict), visit("reason", flows.reason);
  visit("count", flows.count);
}

struct Metrics {
  using Counts = std::map<std::string, std::uint64_t>;
  std::map<std::string, Counts> series;  // by the metric's name, then by the value of its one label, or by ""
  std::vector<FlowCount> flows;
  std::optional<kubernetes::Coverage> coverage;
};
void json_fields(Metrics& metrics, auto& visit) {
  visit("series", metrics.series), visit("flows", metrics.flows), visit("coverage", metrics.coverage);
}

struct GetMetrics : Nothing {
  static constexpr std::string_view kName = "get-metrics";
  using Reply = Metrics;
};

// The reply is why the node cannot take pods; empty if it can.
struct GetReadiness : Nothing {
  static constexpr std::string_view kName = "get-readiness";
  using Reply = std::string;
};

// Of both Kubernetes fronts.

struct ClusterSettings {
  std::string node;
  fs::path kubelet_directory;
  std::string api_server;
  std::string namespace_label;
  std::string daemon_set;
  bool watch_nodes = true;
};
void json_fields(ClusterSettings& settings, auto& visit) {
  visit("node", settings.node), visit("kubeletDirectory", settings.kubelet_directory);
  visit("apiServer", settings.api_server), visit("namespaceLabel", settings.namespace_label);
  visit("daemonSet", settings.daemon_set), visit("watchNodes", settings.watch_nodes);
}

struct GetClusterSettings : Nothing {
  static constexpr std::string_view kName = "get-cluster-settings";
  using Reply = ClusterSettings;
};

// Of the CSI driver.

struct Publish : kubernetes::Publication {
  static constexpr std::string_view kName = "publish";
  using Reply = Nothing;
};

struct Unpublish : kubernetes::VolumeId {
  static constexpr std::string_view kName = "unpublish";
  using Reply = Nothing;
};

struct ReportRegistration {
  static constexpr std::string_view kName = "report-registration";
  using Reply = Nothing;
  std::string trouble;  // empty if the kubelet has accepted the driver
};
void json_fields(ReportRegistration& report, auto& visit) {
  visit("trouble", report.trouble);
}

// Of the watches.

struct GetAccount : Nothing {
  static constexpr std::string_view kName = "get-account";
  using Reply = kubernetes::Account;
};

struct ChangePods : kubernetes::Changes<kubernetes::Pod> {
  static constexpr std::string_view kName = "change-pods";
  using Reply = Nothing;
};
struct ChangePolicies : kubernetes::Changes<kubernetes::PolicyObject> {
  static constexpr std::string_view kName = "change-policies";
  using Reply = Nothing;
};
struct ChangeNamespaces : kubernetes::Changes<kubernetes::Identity> {
  static constexpr std::string_view kName = "change-namespaces";
  using Reply = Nothing;
};

// All of the cluster's ranges, and never a part of them.
struct SetRanges {
  static constexpr std::string_view kName = "set-ranges";
  using Reply = Nothing;
  std::vector<Cidr> ranges;
};
void json_fields(SetRanges& set, auto& visit) {
  visit("ranges", set.ranges);
}

struct ReportWatch {
  static constexpr std::string_view kName = "report-watch";
  using Reply = Nothing;
  std::string resource;
  std::string trouble;  // empty while its watch is open
};
void json_fields(ReportWatch& report, auto& visit) {
  visit("resource", report.resource), visit("trouble", report.trouble);
}

// Is answered once there is an Event to post.
struct TakeEvent {
  static constexpr std::string_view kName = "take-event";
  using Reply = kubernetes::Event;
  bool dropped_last = false;
};
void json_fields(TakeEvent& take, auto& visit) {
  visit("droppedLast", take.dropped_last);
}

// Is answered when the agent is told to end.
struct AwaitEnd : Nothing {
  static constexpr std::string_view kName = "await-end";
  using Reply = Nothing;
};

struct ReportEnd {
  static constexpr std::string_view kName = "report-end";
  using Reply = Nothing;
  bool is_uninstalled = false;
};
void json_fields(ReportEnd& report, auto& visit) {
  visit("isUninstalled", report.is_uninstalled);
}

}  // namespace postern::request
