#include "agent/kubernetes/csi/service.hpp"

#include <kubelet.pb.h>
#include <spdlog/spdlog.h>

#include "agent/kubernetes/csi/rpc_server.hpp"
#include "agent/kubernetes/watch/objects.hpp"
#include "common/async/turns.hpp"
#include "common/version.hpp"
#include "kube-client/names.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

// The kubelet tries again after a refusal, but with a pause that doubles.
constexpr auto kNotYetTimeout = 3s;
constexpr auto kRetryInterval = 50ms;

template <typename Message>
Message decode(const RpcCall& call) {
  Message message;
  const std::string_view bytes = call.request.reveal();
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    throw Error("the request is malformed");
  return message;
}

class CsiService {
 public:
  CsiService(ManagerLink& manager, request::ClusterSettings settings)
      : manager_(manager), settings_(std::move(settings)) {}

  Async<> handle(RpcCall call) {
    try {
      if (call.method == "/csi.v1.Node/NodePublishVolume") {
        co_await publish(call);
      } else if (call.method == "/csi.v1.Node/NodeUnpublishVolume") {
        co_await unpublish(call);
      } else if (const std::optional<std::string> reply = reply_to(call)) {
        call.answer(RpcCode::ok, *reply);
      } else {
        call.answer(RpcCode::unimplemented, "postern serves only inline volumes");
      }
    } catch (const std::exception& error) {
      spdlog::warn("{}: {}", call.method, error.what());
      call.answer(RpcCode::invalid_argument, printable(error.what()));
    }
  }

 private:
  Async<> publish(const RpcCall& call) {
    auto message = decode<kubelet::NodePublishVolumeRequest>(call);
    request::Publish publication{{.read_only = message.readonly()}};
    for (const kubelet::Entry& entry : message.volume_context())
      publication.attributes[entry.key()] = entry.value();
    if (auto tokens = publication.attributes.extract("csi.storage.k8s.io/serviceAccount.tokens"))
      publication.tokens = read_tokens(tokens.mapped());
    for (kubelet::Entry& entry : *message.mutable_secrets()) {
      publication.secrets[entry.key()] = Secret(entry.value());
      ::explicit_bzero(entry.mutable_value()->data(), entry.value().size());
    }
    try {
      publication.volume = volume_at(message.target_path(), settings_.kubelet_directory);
      const Turn turn = co_await publishing_.take(message.target_path());
      const auto deadline = std::chrono::steady_clock::now() + kNotYetTimeout;
      while (!co_await try_publish(publication, deadline))
        co_await turn.wait([] { return false; }, kRetryInterval);
      call.answer(RpcCode::ok, "");
    } catch (const Error& error) {
      spdlog::warn("refused {}: {}", message.target_path(), error.what());
      call.answer(RpcCode::failed_precondition,
                  "postern refuses this pod: " + printable(error.what()).substr(0, 2000));
    }
  }

  Async<bool> try_publish(const request::Publish& publication,
                          std::chrono::steady_clock::time_point deadline) {
    try {
      co_await manager_.ask_for_json(publication);
      co_return true;
    } catch (const ManagerRefusal& refusal) {
      if (refusal.status() == kNotYet && std::chrono::steady_clock::now() < deadline) co_return false;
      throw;
    }
  }

  Async<> unpublish(const RpcCall& call) {
    const std::string target = decode<kubelet::NodeUnpublishVolumeRequest>(call).target_path();
    // A publish that the kubelet has given up on must not take effect after this.
    publishing_.cancel(target, "the volume has been unpublished");
    co_await manager_.ask(request::Unpublish{volume_at(target, settings_.kubelet_directory)});
    call.answer(RpcCode::ok, "");
  }

  std::optional<std::string> reply_to(const RpcCall& call) {
    const std::string& method = call.method;
    if (method == "/pluginregistration.Registration/GetInfo") {
      kubelet::PluginInfo info;
      info.set_type("CSIPlugin");
      info.set_name(std::string(kube::kDriverName));
      info.set_endpoint(settings_.kubelet_directory / "plugins" / kube::kDriverName / "csi.sock");
      info.add_supported_versions("1.0.0");
      return info.SerializeAsString();
    }
    if (method == "/pluginregistration.Registration/NotifyRegistrationStatus") {
      const auto status = decode<kubelet::RegistrationStatus>(call);
      manager_.tell(request::ReportRegistration{
          status.plugin_registered() ? "" : "the kubelet refused the driver: " + status.error()});
      return "";
    }
    if (method == "/csi.v1.Identity/GetPluginInfo") {
      kubelet::GetPluginInfoResponse info;
      info.set_name(std::string(kube::kDriverName));
      info.set_vendor_version(std::string(kVersion));
      return info.SerializeAsString();
    }
    if (method == "/csi.v1.Node/NodeGetInfo") {
      kubelet::NodeGetInfoResponse info;
      info.set_node_id(settings_.node);
      return info.SerializeAsString();
    }
    // An empty reply says "ready", or "no optional capability".
    if (method == "/csi.v1.Identity/Probe" || method == "/csi.v1.Identity/GetPluginCapabilities" ||
        method == "/csi.v1.Node/NodeGetCapabilities") {
      return "";
    }
    return std::nullopt;
  }

  ManagerLink& manager_;
  request::ClusterSettings settings_;
  Turns publishing_;  // by the volume's folder
};

Async<> accept_calls(EventLoop& loop, Descriptor listener, RpcServer& server) {
  for (;;) server.serve(co_await accept(loop, listener));
}

}  // namespace

VolumeId volume_at(const fs::path& target, const fs::path& kubelet_directory) {
  const fs::path pods = kubelet_directory / "pods";
  const std::string rest = target.lexically_relative(pods);
  const std::vector<std::string_view> parts = split(rest, "/");
  if (target != target.lexically_normal() || !is_within(target, pods) || parts.size() != 5 ||
      parts[1] != "volumes" || parts[2] != "kubernetes.io~csi" || parts[4] != "mount") {
    throw Error(
        "{} is not a volume's folder below {}: set kubernetes.kubeletDirectory to the kubelet's --root-dir",
        printable(target.native()), pods.native());
  }
  return {std::string(parts[0]), std::string(parts[3])};
}

Async<> serve_csi(ManagerLink& manager) {
  EventLoop& loop = manager.loop();
  CsiService service(manager, co_await manager.ask(request::GetClusterSettings()));
  RpcServer server(loop, [&](const RpcCall& call) { spawn(loop, service.handle(call)); });
  spawn(loop, accept_calls(loop, Descriptor(kFirstListener + 1), server));
  co_await accept_calls(loop, Descriptor(kFirstListener), server);
}

}  // namespace postern::kubernetes
