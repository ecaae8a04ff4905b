#include "agent/control/client.hpp"

#include <sys/socket.h>

#include <array>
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
  const std::string bytes = format_request(request);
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
  ControlReply reply = parse_reply(received);
  if (reply.status >= 300)
    throw Error("{}", decode_json<std::map<std::string, std::string>>(reply.body)["error"]);
  return std::move(reply.body);
}

}  // namespace postern
