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

// One log's place on the disk. Its calls throw Error.
struct LogFile {
  fs::path path;
  gid_t readers = 0;
  unsigned keep = 0;  // earlier files; with none, it is never rotated
  Descriptor stream;  // kept open if it is no file, or else a pipe's reader would see an end

  // Makes the file if need be, and from then on goes by its real name: the file is what is rotated, and a
  // link to it stays. Returns that name, or nothing for a stream or a pipe.
  fs::path settle();
  Descriptor open() const;
  // Renames PATH to PATH.1, that to PATH.2, and so on.
  void rotate() const;
  // Of the file that has the name now; 0 if none has.
  std::uint64_t inode() const;
  // A file with no name that holds room on the log's disk; empty if there is none to spare.
  Descriptor hold_room() const;
  // Allocates the next bytes of the file, so that the manager can fill blocks that are reserved for root.
  void make_room() const;
};

// The folder of a log's run records.
fs::path runs_beside(const fs::path& log);
// Gives an O_PATH descriptor.
Descriptor open_audit_folder(const fs::path& folder);

}  // namespace postern
