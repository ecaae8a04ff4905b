// Model requests and replies: a body that passes is still JSON and has its preamble, and no cut changes
// usage.
#include <boost/json/parse.hpp>
#include <cassert>

#include "userspace-proxy/json/syntax.hpp"
#include "userspace-proxy/llm/request_body.hpp"
#include "userspace-proxy/llm/usage_chunk.hpp"
#include "userspace-proxy/llm/usage_meter.hpp"

namespace postern::proxy::llm {
namespace {

void read_as_request(const ModelRoute& route, std::string_view body) {
  const ModelGuard guard{
      .preamble = "the preamble", .allow = {"fallbacks", "prompt", "web_search"}, .max_tokens = 1};
  const GuardedBody guarded = guard_body(guard, route, body);
  if (guarded.fault || route.api == Api::search || route.api == Api::bedrock_count ||
      route.api == Api::gemini_count || (route.api == Api::message_batch && guarded.rewritten.empty()))
    return;
  assert(guarded.rewritten.find(guard.preamble) != std::string::npos);
  assert(!guard_body(guard, route, guarded.rewritten).fault);
  assert(guarded.bound.input >= kHiddenPromptTokens && guarded.bound.output > 0 &&
         guarded.bound.total() < 1ULL << 52U);
  if (const std::optional<Splice>& option = guarded.usage_option) {
    const std::string without =
        std::string(guarded.rewritten).replace(option->offset, option->size, option->old);
    assert(!find_json_flaw(without) && without.find(guard.preamble) != std::string::npos);
  }

  // Boost.JSON also refuses half a surrogate pair, and a number that is out of range.
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  boost::system::error_code before, after;
  boost::json::parse(body, before, {}, options);
  boost::json::parse(guarded.rewritten, after, {}, options);
  assert(before || !after);
}

void read_as_path(std::string_view path) {
  Head request{.method = "POST", .path = path, .has_body = true};
  request.fields = {{"content-type", "application/json"}};
  ModelRoute route;
  if (read_route(request, {.llm = ModelGuard()}, route)) return;
  assert(route.deployment.find_first_of("%;?#\\") == std::string::npos);
}

void read_as_reply(Api api, Framing framing, std::string_view reply) {
  UsageMeter whole(api, framing), by_bytes(api, framing);
  whole.feed(reply);
  for (const char& c : reply) by_bytes.feed({&c, 1});
  const TokenUsage one = whole.usage().value_or(TokenUsage{}),
                   other = by_bytes.usage().value_or(TokenUsage{});
  assert(one.input == other.input && one.output == other.output && one.cache_read == other.cache_read &&
         one.cache_write == other.cache_write && whole.is_final(true) == by_bytes.is_final(true));
}

void filter_stream(std::string_view stream) {
  UsageChunkFilter whole, by_bytes;
  std::string passed;
  for (const char& c : stream) passed += by_bytes.feed({&c, 1});
  assert(whole.feed(stream) == passed);
  assert(passed + whole.finish() == stream || stream.find("_tokens") != std::string_view::npos);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  for (const Api api : {Api::messages, Api::message_batch, Api::chat, Api::responses, Api::search,
                        Api::converse, Api::bedrock_count, Api::gemini, Api::gemini_count}) {
    read_as_request({.api = api, .generates = true}, input);
  }
  read_as_request({.api = Api::responses, .generates = true, .by_codex = true}, input);
  for (const Api api : {Api::messages, Api::chat, Api::responses, Api::converse, Api::gemini}) {
    for (const Framing framing : {Framing::json, Framing::events, Framing::aws_events})
      read_as_reply(api, framing, input);
  }
  read_as_path(input);
  filter_stream(input);
  return 0;
}

}  // namespace postern::proxy::llm
