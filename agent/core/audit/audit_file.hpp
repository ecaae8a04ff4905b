// The files behind an audit log. Only links that root made are followed, since a sandbox may have had the
// folder as its workspace.
#pragma once

#include <cstdint>

#include "common/host/files.hpp"

namespace postern {

struct Rotation {
  std::uint64_t max_bytes = std::uint64_t{100} << 20U;
  unsigned keep = 10;  // earlier files
};

// The standard descriptor that "-", /dev/stdout or /dev/stderr stands for. Nothing for any other name.
std::optional<int> stream_named(const fs::path& name);
// Opens a log, or such a stream, for appending.
Descriptor open_audit_file(const fs::path& path, gid_t readers);
// Renames PATH to PATH.1, that to PATH.2, and so on.
void rotate_audit_file(const fs::path& path, unsigned keep);
// The folder of a log's run records.
fs::path runs_beside(const fs::path& log);
// Gives an O_PATH descriptor.
Descriptor open_audit_folder(const fs::path& folder);

}  // namespace postern
