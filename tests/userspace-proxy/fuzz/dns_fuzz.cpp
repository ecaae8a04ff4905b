// Whatever is asked, the reply is small, and only an allowed name gets an address.
#include "tests/userspace-proxy/fuzz/worker_parts.hpp"
#include "userspace-proxy/dns/responder.hpp"

namespace postern::proxy {
namespace {

// The input is a series of queries, each after a byte that gives half its length.
void ask(std::string_view input) {
  WorkerParts parts({.policy = {.egress = {{.hosts = {"a.test", "**.wild.test"}, .ports = {443}}}},
                     .limits = {.names = 2}});
  NameTable names(parts.state);
  Responder responder(parts.settings, names, parts.recorder);
  while (!input.empty()) {
    const std::string_view query = input.substr(1, 2 * std::size_t{static_cast<std::uint8_t>(input[0])});
    input.remove_prefix(1 + query.size());
    const std::string reply = responder.answer(query);
    assert(reply.empty() || (reply.size() <= 512 && reply.starts_with(query.substr(0, 2))));
  }
  assert(parts.state.name_count() <= 3);
  for (std::uint32_t slot = 0; slot < parts.state.name_count(); ++slot) {
    const std::string name = parts.state.name_at(slot).value();
    assert(name == "a.test" || name.ends_with(".wild.test"));
  }
  parts.drain(
      [](const FlowEvent& event) { assert(event.address.has_value() == (event.verdict == Verdict::allow)); });
}

}  // namespace
}  // namespace postern::proxy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  postern::proxy::ask({reinterpret_cast<const char*>(data), size});
  return 0;
}
