// The private home and temporary folders, as the sandbox's first process sees them.
#pragma once

#include <set>
#include <string>

#include "common/host/files.hpp"

namespace postern {

class PrivateFiles {
 public:
  // Notes all that is in these folders.
  explicit PrivateFiles(std::vector<fs::path> tops);

  // Names what has been added since, and will be lost. Empty if nothing has.
  std::string describe_added() const;

 private:
  std::vector<fs::path> tops_;
  std::set<std::string> known_;
};

}  // namespace postern
