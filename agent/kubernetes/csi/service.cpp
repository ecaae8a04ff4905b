#include "agent/kubernetes/csi/service.hpp"

#include <kubelet.pb.h>
#include <spdlog/spdlog.h>

#include "agent/core/leases/ledger.hpp"
#include "agent/kubernetes/names.hpp"
#include "common/version.hpp"

namespace postern::kubernetes {
namespace {

using namespace std::chrono_literals;

// The kubelet tries again after a refusal, but with a pause that doubles.
constexpr auto kTimeout = 3s;
// Longer than a provider may take, and shorter than the kubelet waits.
constexpr auto kMintingTimeout = 100s;
constexpr auto kRetryInterval = 50ms;

std::vector<fs::path> sockets_for(const fs::path& kubelet_directory, const fs::path& endpoint) {
  const fs::path registry = kubelet_directory / "plugins_registry";
  if (!fs::is_directory(registry))
    throw Error("there is no {}: set kubernetes.kubeletDirectory to the kubelet's --root-dir",
                registry.native());
  make_directory(endpoint.parent_path(), 0700);
  return {endpoint, registry / fmt::format("{}-reg.sock", kDriverName)};
}

template <typename Message>
Message decode(const RpcCall& call) {
  Message message;
  const std::string_view bytes = call.request.reveal();
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    throw Error("the request is malformed");
  return message;
}

Publication publication_in(const RpcCall& call) {
  auto request = decode<kubelet::NodePublishVolumeRequest>(call);
  Publication publication{request.target_path(), request.readonly()};
  for (const kubelet::Entry& entry : request.volume_context())
    publication.attributes[entry.key()] = entry.value();
  if (auto tokens = publication.attributes.extract("csi.storage.k8s.io/serviceAccount.tokens"))
    publication.tokens = read_tokens(tokens.mapped());
  for (kubelet::Entry& entry : *request.mutable_secrets()) {
    publication.secrets[entry.key()] = Secret(entry.value());
    ::explicit_bzero(entry.mutable_value()->data(), entry.value().size());
  }
  return publication;
}

}  // namespace

CsiService::CsiService(EventLoop& loop, const fs::path& kubelet_directory, std::string node, Volumes volumes)
    : endpoint_(kubelet_directory / "plugins" / kDriverName / "csi.sock"),
      node_(std::move(node)),
      volumes_(std::move(volumes)),
      retry_(loop),
      server_(loop, sockets_for(kubelet_directory, endpoint_),
              [this](const RpcCall& call) { handle(call); }) {}

void CsiService::handle(const RpcCall& call) {
  try {
    if (call.method == "/csi.v1.Node/NodePublishVolume") {
      waiting_.push_back({publication_in(call), call.answer, std::chrono::steady_clock::now()});
      settle_all();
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

std::optional<std::string> CsiService::reply_to(const RpcCall& call) {
  const std::string& method = call.method;
  if (method == "/pluginregistration.Registration/GetInfo") {
    kubelet::PluginInfo info;
    info.set_type("CSIPlugin");
    info.set_name(std::string(kDriverName));
    info.set_endpoint(endpoint_.native());
    info.add_supported_versions("1.0.0");
    return info.SerializeAsString();
  }
  if (method == "/pluginregistration.Registration/NotifyRegistrationStatus") {
    const auto status = decode<kubelet::RegistrationStatus>(call);
    trouble_ =
        status.plugin_registered() ? "" : "the kubelet refused the driver: " + printable(status.error());
    spdlog::info("{}", trouble_.empty() ? "registered with the kubelet" : trouble_);
    return "";
  }
  if (method == "/csi.v1.Identity/GetPluginInfo") {
    kubelet::GetPluginInfoResponse info;
    info.set_name(std::string(kDriverName));
    info.set_vendor_version(std::string(kVersion));
    return info.SerializeAsString();
  }
  if (method == "/csi.v1.Node/NodeGetInfo") {
    kubelet::NodeGetInfoResponse info;
    info.set_node_id(node_);
    return info.SerializeAsString();
  }
  if (method == "/csi.v1.Node/NodeUnpublishVolume") {
    const fs::path target = decode<kubelet::NodeUnpublishVolumeRequest>(call).target_path();
    // A publish that the kubelet has given up on must not take effect after this.
    std::erase_if(waiting_, [&](const Waiting& waiting) {
      if (waiting.publication.target != target) return false;
      waiting.answer(RpcCode::failed_precondition, "the volume has been unpublished");
      return true;
    });
    volumes_.unpublish(target);
    return "";
  }
  // An empty reply says "ready", or "no optional capability".
  if (method == "/csi.v1.Identity/Probe" || method == "/csi.v1.Identity/GetPluginCapabilities" ||
      method == "/csi.v1.Node/NodeGetCapabilities") {
    return "";
  }
  return std::nullopt;
}

bool CsiService::settle(const Waiting& waiting) const {
  try {
    volumes_.publish(waiting.publication);
    waiting.answer(RpcCode::ok, "");
  } catch (const std::exception& error) {
    const auto waited = std::chrono::steady_clock::now() - waiting.since;
    if (dynamic_cast<const NotYet*>(&error) != nullptr && waited < kTimeout) return false;
    if (dynamic_cast<const StillMinting*>(&error) != nullptr && waited < kMintingTimeout) return false;
    spdlog::warn("refused {}: {}", waiting.publication.target.native(), error.what());
    waiting.answer(RpcCode::failed_precondition,
                   "postern refuses this pod: " + printable(error.what()).substr(0, 2000));
  }
  return true;
}

void CsiService::settle_all() {
  std::erase_if(waiting_, [this](const Waiting& waiting) { return settle(waiting); });
  if (!waiting_.empty()) retry_.start(kRetryInterval, [this] { settle_all(); });
}

}  // namespace postern::kubernetes
