// The credentials of the moment: from the kubeconfig, a token's file, or an exec plugin.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "common/base64.hpp"
#include "common/host/process.hpp"
#include "common/json_codec.hpp"
#include "common/text_encoding.hpp"
#include "common/words.hpp"
#include "sdk/backends/kubernetes/kubeconfig.hpp"
#include "sdk/driver/waits.hpp"
#include "sdk/holder/json_path.hpp"

namespace postern::harness {
namespace {

constexpr std::chrono::milliseconds kPluginTimeout = std::chrono::minutes(2);

std::string exec_info(const ClusterAccess& access) {
  boost::json::object spec{{"interactive", false}};
  if (access.plugin->wants_cluster) {
    spec["cluster"] = {{"server", access.server.url},
                       {"tls-server-name", access.server.tls_name},
                       {"certificate-authority-data", to_base64(access.fixed.authorities)}};
  }
  return boost::json::serialize(boost::json::object{
      {"apiVersion", access.plugin->api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
}

Async<std::string> run_plugin(const ClusterAccess& access) {
  const CredentialPlugin& plugin = *access.plugin;
  std::vector<std::string> words = plugin.command;
  // They may be secrets, so they stay out of any command line.
  std::vector<std::string> variables = plugin.variables;
  variables.push_back("KUBERNETES_EXEC_INFO=" + exec_info(access));
  const Descriptor output(check(::memfd_create("output", MFD_CLOEXEC), "make a file in memory"));
  const Descriptor errors(check(::memfd_create("errors", MFD_CLOEXEC), "make a file in memory"));

  const pid_t child = check(::fork(), "start the kubeconfig's exec plugin");
  if (child == 0) {
    const sigset_t none{};
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::dup2(output.get(), STDOUT_FILENO);
    ::dup2(errors.get(), STDERR_FILENO);
    ::close_range(STDERR_FILENO + 1, ~0U, 0);
    for (std::string& variable : variables) ::putenv(variable.data());
    ::execvp(words[0].c_str(), null_terminated(words).data());
    ::_exit(127);
  }
  const Descriptor process = open_process(child);
  const bool late = process && !co_await readable_within(process.get(), kPluginTimeout);
  if (late) ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  if (status == 0) co_return read_file(path_of(output.get()), 1U << 20U);
  const std::string said = read_file(path_of(errors.get()));
  throw Error("the kubeconfig's exec plugin {} {}: {}", plugin.command[0], late ? "did not end" : "failed",
              printable(trim(fmt::format("{} {}", trim(said).substr(0, 600),
                                         WEXITSTATUS(status) == 127 ? plugin.install_hint : ""))));
}

}  // namespace

Async<kube::Credentials> ClusterAccess::log_in() const {
  kube::Credentials login = fixed;
  if (!token_file.empty()) {
    login.token = Secret(trim(decode_text(read_file(token_file, 65536))));
    if (login.token.empty()) throw Error("the token's file {} is empty", token_file.native());
  }
  if (plugin && login.token.empty() && login.certificate.empty()) {
    boost::system::error_code error;
    const boost::json::value answer = boost::json::parse(co_await run_plugin(*this), error);
    login.token = Secret(text_at(answer, "/status/token"));
    login.certificate = text_at(answer, "/status/clientCertificateData");
    login.key = Secret(text_at(answer, "/status/clientKeyData"));
    if (login.token.empty() && login.certificate.empty())
      throw Error("the kubeconfig's exec plugin {} printed no ExecCredential with a status",
                  plugin->command[0]);
  }
  co_return login;
}

}  // namespace postern::harness
