#include "agent/control/proxy_reader.hpp"

#include "agent/manager/credentials/authority.hpp"
#include "agent/manager/credentials/secrets.hpp"
#include "common/policy/host.hpp"
#include "common/policy/host_pattern.hpp"
#include "common/url/url.hpp"
#include "common/words.hpp"

namespace postern {

ProxyReader::ProxyReader(ProxySettings earlier)
    : proxy_(std::move(earlier.parent).value_or(ParentProxy{})),
      authorities_(std::move(earlier.authorities)),
      secret_files_(std::move(earlier.secret_files)) {}

void ProxyReader::set_url(std::string_view text) {
  *this = ProxyReader();
  if (text == "none") return;
  if (text.find('@') != std::string_view::npos) {
    throw Error(
        "the proxy's URL cannot hold a login: give USER:PASSWORD in a file or a variable, with "
        "--proxy-login or proxy.login");
  }
  const Url url = Url::parse(text, "http").value_or(Url{});
  const auto address = Address::parse(url.host);
  const auto host = address ? address->text() : normalize_host(url.host);
  if ((url.scheme != "http" && url.scheme != "https") || !host || url.port == 0 || url.path.size() > 1 ||
      !url.query.empty() || !url.fragment.empty())
    throw Error("the proxy's URL must be http://HOST:PORT or https://HOST:PORT");
  proxy_ = {.host = *host, .port = url.port, .secure = url.scheme == "https"};
}

void ProxyReader::read_login(std::string_view source, const fs::path& folder) {
  std::optional<SourcedSecret> found;
  try {
    found = read_secret_source(source, folder);
  } catch (const Error& error) {
    throw Error("the proxy's login: {}", error.what());
  }
  if (!found) throw Error("the proxy's login takes env:VAR or file:PATH, and never the value itself");
  if (!found->file.empty()) secret_files_.push_back(found->file);
  proxy_.login = clean_secret("proxy login", found->bytes.reveal());
  if (proxy_.login.reveal().find(':') == std::string_view::npos)
    throw Error("the proxy's login must have the form USER:PASSWORD");
}

void ProxyReader::add_exceptions(std::string_view list) {
  for (const std::string_view item : split(list, ", ")) {
    if (const std::optional<Cidr> range = Cidr::parse(item)) {
      proxy_.except_ranges.push_back(*range);
      continue;
    }
    const bool is_domain = item.starts_with('.');
    const auto host = is_domain ? normalize_host(item.substr(1)) : normalize_host_pattern(item);
    if (!host) {
      throw Error("the proxy exception {} is neither a name, a pattern such as **.corp.example, nor a range",
                  quote(item));
    }
    proxy_.except_hosts.push_back(*host);
    if (is_domain) proxy_.except_hosts.push_back("**." + *host);
  }
}

void ProxyReader::add_authorities(const fs::path& file) {
  authorities_ += read_certificates(file);
}

ProxySettings ProxyReader::finish() const {
  if (!proxy_.host.empty()) return {proxy_, authorities_, secret_files_};
  if (proxy_ != ParentProxy{} || !authorities_.empty())
    throw Error("a proxy's login, exceptions, CA or --proxy-resolves are given, but not its URL");
  return {};
}

}  // namespace postern
