// Bytes from a peer give messages within the bounds, or Error; a message that decodes encodes to the same.
#include <sys/socket.h>

#include <array>
#include <cassert>

#include "common/messages/channel.hpp"
#include "common/messages/spawn.hpp"
#include "common/worker/messages.hpp"

namespace postern {
namespace {

constexpr std::size_t kMaxBody = 4096;

// Only the first decoding may throw.
template <typename Decode>
void round_trip(std::string_view body, Decode decode) {
  decltype(decode(body)) value;
  try {
    value = decode(body);
  } catch (const Error&) {
    return;
  }
  const Secret once(encode(value));
  assert(Secret(encode(decode(once.reveal()))) == once);
}

void receive(std::string_view input) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "make a pair");
  Channel channel(Descriptor(ends[0]), {.body_bytes = kMaxBody});
  check(::write(Descriptor(ends[1]).get(), input.data(), input.size()), "write");
  try {
    for (;;) {
      const Message message = channel.try_receive().value();
      assert(message.type >= MessageType::spawn && message.type <= MessageType::request);
      assert(message.body.reveal().size() <= kMaxBody && message.descriptors.empty());
    }
  } catch (const Error&) {
    // Every input ends so, at the latest with the socket.
  }
}

}  // namespace
}  // namespace postern

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  postern::receive(input);
  postern::round_trip(input, postern::decode_spawn);
  postern::round_trip(input, postern::decode_configuration);
  return 0;
}
