#include "sdk/backends/kubernetes/kubeconfig.hpp"

#include "common/base64.hpp"
#include "common/policy/loader/yaml_reader.hpp"
#include "common/text_encoding.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"

namespace postern::harness {
namespace {

constexpr const char* kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";
constexpr std::size_t kMaxPemBytes = 4U << 20U;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

using PemReader = std::function<std::string(const fs::path&)>;

std::optional<Url> parse_address(std::string_view text, std::string_view scheme) {
  std::optional<Url> url = Url::parse(text);
  const bool is_plain = printable(text) == text && text.find_first_of(" ?#") == std::string_view::npos;
  return url && is_plain && url->scheme == scheme && url->port != 0 ? url : std::nullopt;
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
  std::string pem(const std::string& field, const PemReader& read) const {
    std::string encoded = text(field + "-data");
    if (encoded.empty() && text(field).empty()) return "";
    if (encoded.empty()) {
      std::string content = decode_text(read(folder / text(field)));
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
  explicit Kubeconfigs(const std::vector<KubeconfigFile>& files) {
    for (const auto& [path, text] : files)
      files_.push_back({YamlNode::parse(text, path.native()), fs::absolute(path).parent_path()});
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

void read_cluster(const Section& cluster, const PemReader& read, ClusterAccess& access) {
  kube::Server& server = access.server;
  server.url = cluster.text("server");
  const std::optional<Url> url = parse_address(server.url, "https");
  if (!url) cluster.node.require("server").fail("expected https://HOST[:PORT]");
  if (cluster.flag("insecure-skip-tls-verify")) {
    cluster.node.require("insecure-skip-tls-verify")
        .fail("secrets go only to a verified server: give certificate-authority instead");
  }
  server.tls_name = cluster.text("tls-server-name").empty() ? url->host : cluster.text("tls-server-name");
  access.fixed.authorities = cluster.pem("certificate-authority", read);
  server.proxy_url = cluster.text("proxy-url");
  if (!server.proxy_url.empty() && !parse_address(server.proxy_url, "http"))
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

void read_user(const Section& user, const PemReader& read, ClusterAccess& access) {
  for (const char* field : {"auth-provider", "username", "as-user-extra"}) {
    if (user.has(field))
      user.node.require(field).fail("it is not supported: use a token, a certificate or exec");
  }
  access.fixed.token = Secret(user.text("token"));
  access.fixed.certificate = user.pem("client-certificate", read);
  access.fixed.key = Secret(user.pem("client-key", read));
  if (!user.text("tokenFile").empty()) access.token_file = user.folder / user.text("tokenFile");
  if (user.has("exec")) access.plugin = read_plugin({user.node.require("exec"), user.folder});
  if (!user.text("as").empty()) access.server.headers.emplace_back("Impersonate-User", user.text("as"));
  if (!user.text("as-uid").empty())
    access.server.headers.emplace_back("Impersonate-Uid", user.text("as-uid"));
  for (const YamlNode& group : user.node.items_of("as-groups"))
    access.server.headers.emplace_back("Impersonate-Group", group.text());
}

ClusterAccess from_own_pod() {
  const std::string host = variable("KUBERNETES_SERVICE_HOST");
  const std::string port = variable("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty())
    throw Error("there is no kubeconfig, and this is not a pod: pass --kubeconfig FILE, or set KUBECONFIG");
  const bool is_v6 = host.find(':') != std::string::npos;
  const fs::path account = kAccountFolder;
  ClusterAccess access{.server = {.url = fmt::format("https://{}:{}", is_v6 ? '[' + host + ']' : host, port)},
                       .fixed = {.authorities = read_file(account / "ca.crt", kMaxPemBytes)},
                       .namespace_name = std::string(trim(try_read_file(account / "namespace").value_or(""))),
                       .token_file = account / "token"};
  if (access.fixed.authorities.empty()) throw Error("the file {}/ca.crt is empty", kAccountFolder);
  return access;
}

}  // namespace

ClusterAccess parse_kubeconfigs(const std::vector<KubeconfigFile>& files, const std::string& context,
                                const PemReader& read) {
  const Kubeconfigs all(files);
  const Section chosen = all.named("context", context.empty() ? all.current_context() : context);
  ClusterAccess access{.namespace_name = chosen.text("namespace")};
  read_cluster(all.named("cluster", chosen.text("cluster")), read, access);
  if (!chosen.text("user").empty()) read_user(all.named("user", chosen.text("user")), read, access);
  return access;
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

  std::vector<KubeconfigFile> texts;
  texts.reserve(files.size());
  for (const fs::path& file : files) texts.push_back({file, read_yaml_file(file, "kubeconfig")});
  const auto read = [](const fs::path& file) { return read_file(file, kMaxPemBytes); };
  ClusterAccess access = files.empty() ? from_own_pod() : parse_kubeconfigs(texts, options.context, read);
  if (!options.namespace_name.empty()) access.namespace_name = options.namespace_name;
  if (access.namespace_name.empty()) access.namespace_name = "default";
  return access;
}

}  // namespace postern::harness
