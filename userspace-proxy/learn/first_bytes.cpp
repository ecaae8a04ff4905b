#include "userspace-proxy/learn/first_bytes.hpp"

#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

Protocol protocol_of(std::string_view first_bytes) {
  if (first_bytes.starts_with("\x16\x03")) return Protocol::tls;
  const std::string_view line = first_bytes.substr(0, first_bytes.find_first_of("\r\n"));
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || !is_token(line.substr(0, space))) return Protocol::tcp;
  // A request to a proxy has another target, and could not be inspected.
  const std::string_view rest = line.substr(space + 1);
  if (!rest.starts_with('/') && !rest.starts_with("* ")) return Protocol::tcp;
  const bool is_cut = line.size() == first_bytes.size();
  return is_cut || rest.find(" HTTP/") != std::string_view::npos ? Protocol::http : Protocol::tcp;
}

}  // namespace postern::proxy
