// A ClientHello gets the same verdict however it is cut, and all its bytes are kept.
#include <cassert>

#include "userspace-proxy/codec/client_hello.hpp"
#include "userspace-proxy/learn/first_bytes.hpp"

using postern::proxy::ClientHelloReader;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  ClientHelloReader whole;
  const auto verdict = whole.feed(bytes);

  ClientHelloReader singly;
  auto last = ClientHelloReader::Status::incomplete;
  for (std::size_t at = 0; at < size; ++at) last = singly.feed(bytes.substr(at, 1));
  assert(last == verdict && singly.server_name() == whole.server_name() && singly.bytes() == bytes);
  assert(singly.offer() == whole.offer());
  // Learn mode takes every hello for TLS.
  const bool is_tls = postern::proxy::protocol_of(bytes) == postern::Protocol::tls;
  assert(is_tls || verdict != ClientHelloReader::Status::complete);
  return 0;
}
