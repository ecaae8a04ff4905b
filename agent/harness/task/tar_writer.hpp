// Makes a tar stream of a folder, piece by piece. It follows no link, and leaves out what git could not hold.
#pragma once

#include "agent/host/files.hpp"

namespace postern::harness {

class TarWriter {
 public:
  explicit TarWriter(fs::path folder);

  // Empty at the end.
  std::string next();

 private:
  std::string begin(const fs::path& path);
  std::string more_content();

  fs::path folder_;
  fs::recursive_directory_iterator entry_;
  Descriptor file_;
  std::uint64_t left_ = 0;
  std::size_t padding_ = 0;
  bool ended_ = false;
};

}  // namespace postern::harness
