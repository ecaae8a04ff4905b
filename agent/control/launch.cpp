// What `postern agent` does once it has read its settings and flags.

#include <array>

#include "agent/control/agent_settings.hpp"
#include "agent/control/fingerprint_key.hpp"
#include "agent/core/requests/children.hpp"
#include "agent/core/requests/wire.hpp"
#include "agent/manager/audit/signatures.hpp"
#include "common/host/child.hpp"
#include "common/words.hpp"

namespace postern {

std::string find_api_server(const KubernetesSettings& settings) {
  std::string url = settings.api_server;
  if (url.empty()) {
    const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
    const char* port = std::getenv("KUBERNETES_SERVICE_PORT");
    if (host == nullptr || port == nullptr)
      throw Error(
          "this is not a pod, so the API server is not known: run it in the agent's pod, or set "
          "kubernetes.apiServer");
    const bool v6 = std::string_view(host).find(':') != std::string_view::npos;
    url = v6 ? fmt::format("https://[{}]:{}", host, port) : fmt::format("https://{}:{}", host, port);
  }
  if (url.ends_with('/')) url.pop_back();
  const auto plain = url.starts_with("http://") ? Endpoint::parse(url.substr(7), 80) : std::nullopt;
  if (!url.starts_with("https://") && !(plain && plain->address.is_loopback()))
    throw Error("kubernetes.apiServer is {}: it must be https://, unless it is a loopback address",
                quote(url));
  return url;
}

void become_core(AgentSettings settings) {
  complete(settings);
  if (settings.kubernetes) settings.kubernetes->api_server = find_api_server(*settings.kubernetes);
  fs::path& key_file = settings.node.fingerprint_key_file;
  settings.fingerprint_key = key_file.empty() ? own_fingerprint_key(true) : read_fingerprint_key(key_file);
  if (key_file.empty()) key_file = kFingerprintKeyFile;
  if (!settings.signing_key.empty())
    settings.signing_key_pem = EvidenceKey::read_private(settings.signing_key).private_pem();

  // They hold secrets, so they are no argument.
  core::WireWriter cores;
  cores.put(core_settings(settings));
  const auto leave_at = [](int number, const Secret& content) {
    const Descriptor file = duplicate(memory_file(content.reveal()).get(), kManagerSettings + 1);
    check(::dup2(file.get(), number), "pass on the settings");
  };
  leave_at(STDIN_FILENO, cores.finish(MessageType::request).body);
  leave_at(kManagerSettings, encode(settings));
  std::string program = own_program("postern-core");
  ::execv(program.c_str(), std::array<char*, 2>{program.data()}.data());
  throw Error("cannot start {}, which belongs beside postern: {}", program, describe_errno(errno));
}

}  // namespace postern
