// The file that a secret came from, which is read again so that a change rotates it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/host/files.hpp"
#include "common/secret.hpp"

namespace postern {

constexpr std::size_t kMaxSecretBytes = 16384;

struct SecretFile {
  fs::path path;
  std::uint32_t owner = 0;  // a file of anyone else's but root's is not read
};

void json_fields(SecretFile& file, auto& visit) {
  visit("path", file.path), visit("owner", file.owner);
}

// Nothing for a pipe or a descriptor, which can be read only once.
std::optional<SecretFile> followable_file(const fs::path& path);
// Throws Error if anyone but the file's owner can read it or write it.
void require_private(const SecretFile& file);
// The file's bytes, with no copy left in memory. Throws Error.
Secret read_secret_bytes(const fs::path& file);
// Nothing while the file is being written; no bytes if it is missing. Throws Error if it cannot be trusted.
std::optional<Secret> read_again(const SecretFile& file);

}  // namespace postern
