#include "sdk/backends/kubernetes/kubeconfig.hpp"

#include <re2/re2.h>

#include "common/base64.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/text_encoding.hpp"

namespace postern::harness {
namespace {

constexpr const char* kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr std::size_t kMaxPemBytes = 4U << 20U;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<WebAddress> parse_address(const std::string& url, const std::string& scheme) {
  static const RE2 kForm(R"((\w+)://(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?((?:/[\w.~%:-]+)*)/?)");
  WebAddress address;
  std::string found;
  std::string v6;
  if (!RE2::FullMatch(url, kForm, &found, &v6, &address.host, &address.port, &address.prefix) ||
      found != scheme)
    return std::nullopt;
  address.host += v6;
  if (address.port.empty()) address.port = scheme == "https" ? "443" : "80";
  return address;
}

// A mapping in a kubeconfig, whose relative paths start at that file's folder.
struct Section {
  YamlNode node;
  fs::path folder;

  bool has(std::string_view field) const {
    const auto found = node.find(field);
    return found && !found->is_null();
  }
  std::string text(std::string_view field) const {
    return has(field) ? std::string(trim(node.require(field).text())) : "";
  }
  bool flag(std::string_view field) const { return has(field) && node.require(field).boolean(); }

  // From FIELD-data, or else from the file that FIELD names.
  std::string pem(const std::string& field) const {
    std::string encoded = text(field + "-data");
    if (encoded.empty() && text(field).empty()) return "";
    if (encoded.empty()) {
      std::string content = decode_text(read_file(folder / text(field), kMaxPemBytes));
      // For an authority, nothing would mean the machine's own.
      if (content.empty()) node.require(field).fail("the file {} is empty", quote(text(field)));
      return content;
    }
    std::erase_if(encoded, [](unsigned char c) { return std::isspace(c) != 0; });
    const std::optional<std::string> bytes = from_base64(encoded);
    if (!bytes) node.require(field + "-data").fail("it is not base64");
    return *bytes;
  }
};

// Of several files, the first that has a name decides.
class Kubeconfigs {
 public:
  explicit Kubeconfigs(const std::vector<fs::path>& files) {
    for (const fs::path& file : files) {
      files_.push_back({YamlNode::parse(read_yaml_file(file, "kubeconfig"), file.native()),
                        fs::absolute(file).parent_path()});
    }
  }

  std::string current_context() const {
    for (const Section& file : files_) {
      if (std::string name = file.text("current-context"); !name.empty()) return name;
    }
    throw Error("the kubeconfig has no current context: name one with --context");
  }

  Section named(const std::string& kind, const std::string& name) const {
    for (const Section& file : files_) {
      for (const YamlNode& item : file.node.items_of(kind + "s")) {
        if (item.require("name").text() == name) return {item.require(kind), file.folder};
      }
    }
    throw Error("the kubeconfig has no {} named {}", kind, quote(name));
  }

 private:
  std::vector<Section> files_;
};

void read_cluster(const Section& cluster, ClusterAccess& access) {
  access.url = cluster.text("server");
  const auto server = parse_address(access.url, "https");
  if (!server) cluster.node.require("server").fail("expected https://HOST[:PORT]");
  access.server = *server;
  if (cluster.flag("insecure-skip-tls-verify")) {
    cluster.node.require("insecure-skip-tls-verify")
        .fail("secrets go only to a verified server: give certificate-authority instead");
  }
  access.server_name =
      cluster.text("tls-server-name").empty() ? server->host : cluster.text("tls-server-name");
  access.authorities = cluster.pem("certificate-authority");
  if (cluster.text("proxy-url").empty()) return;
  access.proxy = parse_address(cluster.text("proxy-url"), "http");
  if (!access.proxy)
    cluster.node.require("proxy-url").fail("only http://HOST:PORT, with no login, is supported");
}

CredentialPlugin read_plugin(const Section& exec) {
  const std::string program = exec.node.require("command").text();
  CredentialPlugin plugin{
      .command = {program.find('/') == std::string::npos ? program : (exec.folder / program).native()},
      .api_version = exec.node.require("apiVersion").text(),
      .install_hint = exec.text("installHint"),
      .wants_cluster = exec.flag("provideClusterInfo")};
  if (exec.text("interactiveMode") == "Always")
    exec.node.require("interactiveMode").fail("postern gives a plugin no terminal");
  for (const YamlNode& word : exec.node.items_of("args")) plugin.command.push_back(word.text());
  for (const YamlNode& item : exec.node.items_of("env"))
    plugin.variables.push_back(item.require("name").text() + "=" + item.require("value").text());
  return plugin;
}

void read_user(const Section& user, ClusterAccess& access) {
  for (const char* field : {"auth-provider", "username", "as-user-extra"}) {
    if (user.has(field))
      user.node.require(field).fail("it is not supported: use a token, a certificate or exec");
  }
  access.fixed = {user.text("token"), user.pem("client-certificate"), user.pem("client-key")};
  if (!user.text("tokenFile").empty()) access.token_file = user.folder / user.text("tokenFile");
  if (user.has("exec")) access.plugin = read_plugin({user.node.require("exec"), user.folder});
  if (!user.text("as").empty()) access.impersonation.emplace_back("Impersonate-User", user.text("as"));
  if (!user.text("as-uid").empty()) access.impersonation.emplace_back("Impersonate-Uid", user.text("as-uid"));
  for (const YamlNode& group : user.node.items_of("as-groups"))
    access.impersonation.emplace_back("Impersonate-Group", group.text());
}

ClusterAccess from_kubeconfigs(const Kubeconfigs& files, const std::string& wanted) {
  const Section context = files.named("context", wanted.empty() ? files.current_context() : wanted);
  ClusterAccess access{.namespace_name = context.text("namespace")};
  read_cluster(files.named("cluster", context.text("cluster")), access);
  if (!context.text("user").empty()) read_user(files.named("user", context.text("user")), access);
  return access;
}

ClusterAccess from_own_pod() {
  const WebAddress server{variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT")};
  if (server.host.empty() || server.port.empty())
    throw Error("there is no kubeconfig, and this is not a pod: pass --kubeconfig FILE, or set KUBECONFIG");
  const fs::path account = kAccountFolder;
  return {.url = "https://" + server.authority(),
          .server = server,
          .server_name = server.host,
          .authorities = read_file(account / "ca.crt", kMaxPemBytes),
          .namespace_name = std::string(trim(try_read_file(account / "namespace").value_or(""))),
          .token_file = account / "token"};
}

}  // namespace

std::string WebAddress::authority() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

ClusterAccess find_cluster(const KubernetesOptions& options) {
  const std::string listed = variable("KUBECONFIG");
  std::vector<fs::path> files;
  for (const std::string_view file : split(listed, ":")) files.emplace_back(file);
  if (files.empty()) files.emplace_back(variable("HOME") + "/.kube/config");
  std::error_code error;
  std::erase_if(files, [&](const fs::path& file) { return !fs::exists(file, error); });
  if (!options.kubeconfig.empty()) files = {options.kubeconfig};
  if (files.empty() && (!listed.empty() || !options.context.empty()))
    throw Error("there is no kubeconfig at {}", listed.empty() ? "~/.kube/config" : listed);

  ClusterAccess access =
      files.empty() ? from_own_pod() : from_kubeconfigs(Kubeconfigs(files), options.context);
  if (!options.namespace_name.empty()) access.namespace_name = options.namespace_name;
  if (access.namespace_name.empty()) access.namespace_name = "default";
  return access;
}

}  // namespace postern::harness
