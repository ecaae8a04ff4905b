// Opens a file for root along a path where a sandbox may have planted links.
#pragma once

#include <cstdint>

#include "common/host/files.hpp"

namespace postern {

enum class TrustedLinks : std::uint8_t {
  roots,
  roots_in_roots_folders,  // since a folder's owner can rename root's links in it
};

struct TrustedFile {
  Descriptor file;        // empty on failure, and then one of the others says why
  fs::path foreign_link;  // the name that was not followed
  int error = 0;          // an errno
};

// As open(2), for an absolute path. A trusted link is followed to its end, through any further links. With
// O_PATH, a last name that turns into a link meanwhile is opened as that link.
TrustedFile open_trusted_path(const fs::path& path, TrustedLinks trusted, int flags, mode_t mode = 0);

}  // namespace postern
