// Makes real files of a tar stream, or of a Tree's entries.
#pragma once

#include "common/host/files.hpp"
#include "sdk/task/tar_reader.hpp"

namespace postern::harness {

struct TreeFile;

// Writes in a private folder, and never through a link.
class TreeWriter : public TarReader::Visitor {
 public:
  explicit TreeWriter(fs::path folder) : folder_(std::move(folder)) {}

  void begin(const TarEntry& entry) override;
  void content(std::string_view bytes) override;
  void end() override { file_.reset(); }

  void put(const std::string& path, const TreeFile& file);
  void remove(const std::string& path);

 private:
  Descriptor open_parent(const std::string& path) const;

  fs::path folder_;
  Descriptor file_;
};

}  // namespace postern::harness
