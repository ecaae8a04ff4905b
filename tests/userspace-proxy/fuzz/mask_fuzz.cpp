// Whatever an origin sends, and however it is cut, no filter invents bytes, and the secret does not come out
// as it stands. What a frame or a coding hides is left to the unit tests.
#include <cassert>

#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/mask/reply_mask.hpp"

namespace postern::proxy {
namespace {

constexpr std::string_view kSecret = "9120-4137-7745-0268";

// The input's lines are the request's Range, the reply's one field or "websocket", and then its body.
void relay(std::string_view input, std::size_t step, bool gets_credential) {
  const auto take = [&](char end) {
    const std::string_view part = input.substr(0, input.find(end));
    input.remove_prefix(std::min(part.size() + 1, input.size()));
    return part;
  };
  KnownSecrets secrets;
  secrets.learn("key", Secret(kSecret), {"user"});
  std::string out;
  ReplyMask mask(secrets, [&](std::string_view bytes) { out += bytes; });
  Head request{.method = "GET", .fields = {{"Range", take('\n')}}};
  mask.prepare(request, gets_credential);

  const Field field{take(':'), take('\n')};
  const bool websocket = field.name == "websocket";
  Head reply{.status = 200, .fields = {field, {"grpc-encoding", "gzip"}}, .has_body = true};
  if (field.name == "Content-Range") reply.status = 206;
  if (websocket) reply = {.upgrade = "websocket", .status = 101};
  if (mask.on_head(reply)) return;
  for (const Field& sent : reply.fields) assert(sent.value.find(kSecret) == std::string_view::npos);

  bool failed = false;
  for (std::size_t at = 0; at < input.size() && !failed; at += step)
    failed = mask.on_body(input.substr(at, step)).has_value();
  Fields no_trailers;
  failed = failed || mask.on_end(no_trailers);
  assert(out.size() <= input.size());
  // Framing may spell part of the secret by chance, and a message may end inside it.
  const bool framed =
      websocket ||
      (equal_ignoring_case(field.name, "content-type") &&
       (contains_ignoring_case(field.value, "grpc") || contains_ignoring_case(field.value, "connect")));
  assert(framed || out.find(kSecret) == std::string::npos);
  if (reply.status == 206 || reply.status == 416) return;
  assert(failed || websocket || out.size() == input.size());
  for (std::size_t i = 0; i < out.size(); ++i) assert(out[i] == input[i] || (out[i] == '*' && mask.found()));
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  for (const std::size_t step : {std::size_t{3}, size + 1}) {
    for (const bool gets_credential : {true, false}) postern::proxy::relay(input, step, gets_credential);
  }
  return 0;
}
