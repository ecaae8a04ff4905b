#include "common/messages/spawn.hpp"

#include "common/json_codec.hpp"

namespace postern {

void json_fields(Spawn& spawn, auto& visit) {
  using enum Presence;
  auto& [sandbox, lane, memory_mib] = spawn;
  visit("sandbox", sandbox, required), visit("lane", lane, required),
      visit("memoryMiB", memory_mib, required);
}

std::string encode(const Spawn& spawn) {
  return encode_json(spawn);
}

Spawn decode_spawn(std::string_view body) {
  return decode_json<Spawn>(body);
}

}  // namespace postern
