// Makes a tar stream of a folder, piece by piece. It follows no link, and leaves out what git could not hold.
#pragma once

#include <functional>

#include "common/host/files.hpp"

namespace postern::harness {

class TarWriter {
 public:
  // It is asked with each relative path. A folder that it refuses is not entered.
  using Filter = std::function<bool(const std::string& path)>;

  explicit TarWriter(fs::path folder, Filter takes = {});

  // Empty at the end. A piece has the bytes of one entry.
  std::string next();
  // The relative path of that entry.
  const std::string& current() const { return name_; }

 private:
  std::string begin(const fs::path& path);
  std::string more_content();

  fs::path folder_;
  Filter takes_;
  std::string name_;
  fs::recursive_directory_iterator entry_;
  Descriptor file_;
  std::uint64_t left_ = 0;
  std::size_t padding_ = 0;
  bool ended_ = false;
};

}  // namespace postern::harness
