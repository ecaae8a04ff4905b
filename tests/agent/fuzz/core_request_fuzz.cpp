// The arguments of every request in the core's table. None is carried out.
#include <cassert>

#include "agent/core/requests/signature.hpp"

namespace postern::core {
namespace {

template <auto kMethod>
void read_as(std::string_view bytes) {
  using Row = Signature<decltype(kMethod)>;
  const auto read_and_write = [](Message message) {
    typename Row::Arguments arguments{};
    WireReader reader(message);
    std::apply([&](auto&... each) { (reader.get(each), ...); }, arguments);
    WireWriter writer;
    std::apply([&](const auto&... each) { Row::put(writer, each...); }, arguments);
    return writer.finish(MessageType::request).body;
  };
  Secret written;
  try {
    written = read_and_write({.body = Secret(bytes)});
  } catch (const Error&) {
    return;
  }
  assert(written.reveal().size() <= bytes.size());
  assert(read_and_write({.body = written}) == written);
}

template <auto... kMethods>
void read_as_each(Rows<kMethods...> /*rows*/, std::string_view bytes) {
  (read_as<kMethods>(bytes), ...);
}

}  // namespace
}  // namespace postern::core

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  postern::core::read_as_each(postern::core::ControlRequests(), bytes);
  postern::core::read_as_each(postern::core::ManagerRequests(), bytes);
  return 0;
}
