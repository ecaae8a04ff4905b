#include "agent/control/client.hpp"

#include <sys/socket.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <map>

#include "common/host/unix_socket.hpp"
#include "common/json_codec.hpp"

namespace postern {

std::string ask_agent(const fs::path& socket, const ControlRequest& request) {
  const Descriptor connection = connect_to(socket, 0);
  if (!connection && errno == EACCES)
    throw Error("only root may use the agent at {}: use sudo", socket.native());
  if (!connection) {
    throw Error("no agent answers at {} ({}): start `postern agent`. Sandboxes that it had stay enforced",
                socket.native(), describe_errno(errno));
  }
  // Should the agent stop reading, its reply says why.
  const std::string bytes = fmt::format(
      "{} {} HTTP/1.1\r\nHost: postern\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      request.method, request.target, request.body.size(), request.body);
  ssize_t count = 0;
  for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(static_cast<std::size_t>(count))) {
    count = TEMP_FAILURE_RETRY(::send(connection.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) break;
  }
  std::string received;
  std::array<char, 65536> buffer;
  while ((count = TEMP_FAILURE_RETRY(::recv(connection.get(), buffer.data(), buffer.size(), 0))) > 0) {
    received.append(buffer.data(), static_cast<std::size_t>(count));
  }
  boost::beast::http::response_parser<boost::beast::http::string_body> parser;
  parser.body_limit(received.size());
  parser.eager(true);
  boost::system::error_code error;
  parser.put(boost::asio::buffer(received), error);
  if (!parser.is_done())
    throw Error("the agent ended before it answered: see `postern status` for what is in force");
  std::string& body = parser.get().body();
  if (parser.get().result_int() >= 300)
    throw Error("{}", decode_json<std::map<std::string, std::string>>(body)["error"]);
  return std::move(body);
}

}  // namespace postern
