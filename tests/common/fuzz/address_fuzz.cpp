// Whatever parses as an address, a range, an endpoint or a URL prints as text that parses to the same.
#include <algorithm>
#include <cassert>

#include "common/address.hpp"
#include "common/policy/address_guard.hpp"
#include "common/policy/host.hpp"
#include "common/url/url.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const auto address = postern::Address::parse(text)) {
    assert(postern::Address::parse(address->text()) == address);
    assert(!postern::normalize_host(text));
  }
  if (const auto range = postern::Cidr::parse(text)) {
    assert(postern::Cidr::parse(range->text()) == range);
    assert(range->contains(range->base));
    assert(std::ranges::any_of(postern::special_ranges(),
                               [&](const auto& wider) { return wider.contains(*range); }));
  }
  if (const auto endpoint = postern::Endpoint::parse(text, 53)) {
    assert(postern::Endpoint::parse(endpoint->text(), 1) == endpoint);
    sockaddr_storage storage{};
    endpoint->to_sockaddr(storage);
    assert(postern::Endpoint::from_sockaddr(storage) == endpoint);
  }
  if (const auto url = postern::Url::parse(text, "http")) {
    const std::string rest = url->path + url->query + url->fragment;
    assert(text.ends_with(rest));
    const postern::Url again = postern::Url::parse(url->scheme + "://" + url->authority() + rest).value();
    assert(again.host == url->host && again.port == url->port && again.path == url->path);
  }
  return 0;
}
