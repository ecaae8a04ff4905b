#include "agent/core/lifecycle/proxy_settings.hpp"

#include "agent/core/credentials/authority.hpp"
#include "agent/core/credentials/secrets.hpp"
#include "common/policy/host.hpp"
#include "common/words.hpp"

namespace postern {

void ProxySettings::set_url(std::string_view url) {
  if (url == "none") {
    *this = {};
    return;
  }
  if (url.find('@') != std::string_view::npos) {
    throw Error(
        "the proxy's URL cannot hold a login: give USER:PASSWORD in a file or a variable, with "
        "--proxy-login or proxy.login");
  }
  const std::size_t mark = url.find("://");
  const std::string scheme = mark == std::string_view::npos ? "http" : to_lower(url.substr(0, mark));
  std::string_view authority = mark == std::string_view::npos ? url : url.substr(mark + 3);
  if (authority.ends_with('/')) authority.remove_suffix(1);

  const std::size_t colon = authority.rfind(':');
  const bool has_port = colon != std::string_view::npos && !authority.ends_with(']');
  const std::optional<std::int64_t> port =
      has_port ? parse_decimal(authority.substr(colon + 1)) : std::int64_t{scheme == "https" ? 443 : 80};
  const std::string_view name = has_port ? authority.substr(0, colon) : authority;
  const bool bracketed = name.starts_with('[') && name.ends_with(']');
  const auto address = Address::parse(bracketed ? name.substr(1, name.size() - 2) : name);
  const auto host = address && (bracketed || address->is_v4()) ? address->text() : normalize_host(name);
  if ((scheme != "http" && scheme != "https") || !host || !port || *port < 1 || *port > 65535)
    throw Error("the proxy's URL must be http://HOST:PORT or https://HOST:PORT");
  proxy_.host = *host;
  proxy_.port = static_cast<std::uint16_t>(*port);
  proxy_.secure = scheme == "https";
}

void ProxySettings::read_login(std::string_view source, const fs::path& folder) {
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

void ProxySettings::add_exceptions(std::string_view list) {
  for (const std::string_view item : split(list, ", ")) {
    if (const std::optional<Cidr> range = Cidr::parse(item)) {
      proxy_.except_ranges.push_back(*range);
      continue;
    }
    const std::string lead = item.starts_with("**.")  ? "**."
                             : item.starts_with("*.") ? "*."
                             : item.starts_with('.')  ? "."
                                                      : "";
    const std::optional<std::string> host = normalize_host(item.substr(lead.size()));
    if (!host) {
      throw Error("the proxy exception {} is neither a name, a pattern such as **.corp.example, nor a range",
                  quote(item));
    }
    if (lead == ".") proxy_.except_hosts.push_back(*host);
    proxy_.except_hosts.push_back((lead == "." ? "**." : lead) + *host);
  }
}

void ProxySettings::add_authorities(const fs::path& file) {
  authorities_ += read_certificates(file);
}

void ProxySettings::require_url() const {
  if (proxy_.host.empty() && (proxy_ != ParentProxy{} || !authorities_.empty()))
    throw Error("a proxy's login, exceptions, CA or --proxy-resolves are given, but not its URL");
}

}  // namespace postern
