// What the agent reads from a minter, and what the worker signs.
#include <cassert>
#include <cstdint>

#include "common/error.hpp"
#include "common/minting/job.hpp"
#include "userspace-proxy/sigv4/signature.hpp"

using postern::decode_last_report;
using postern::Error;
using postern::Secret;
namespace proxy = postern::proxy;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  Secret line;
  try {
    line = encode(decode_last_report(input));
  } catch (const Error&) {
    // Refused.
  }
  assert(line.empty() || encode(decode_last_report(line.reveal())) == line);

  // No text of the sandbox's but a field's name reaches the header.
  const std::string_view path = input.substr(0, input.find('?'));
  const proxy::Fields fields{{"X-Amz-Meta-Note", input}};
  for (const char* service : {"s3", "sts"}) {
    const std::string header = proxy::sigv4::authorization(
        proxy::sigv4::Keys::parse("id:secret").value(), {"region", service}, "20260101T000000Z",
        {"GET", "a.test", path, input.substr(path.size()), fields, ""});
    assert(header.ends_with(", SignedHeaders=host;x-amz-meta-note, Signature=" +
                            header.substr(header.size() - 64)));
  }
  return 0;
}
