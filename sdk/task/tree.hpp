// A tree of files as plain data: what git would record of each, and where its content is kept.
#pragma once

#include <memory>

#include "common/host/files.hpp"
#include "sdk/task/tar_reader.hpp"
#include "sdk/task/tree_writer.hpp"

namespace postern::harness {

class ContentHash;

// Of a patch's files, before and after together.
constexpr std::uint64_t kMaxChangedBytes = std::uint64_t{256} << 20U;

struct TreeFile {
  enum class Mode : std::uint32_t { special = 0, plain = 0100644, executable = 0100755, link = 0120000 };

  Mode mode = Mode::plain;
  std::string digest;  // a file's SHA-256, or a link's target
  std::uint64_t size = 0;
  std::shared_ptr<const fs::path>
      store;  // the content is in this file, from `offset`; null if it had no room
  std::uint64_t offset = 0;

  bool operator==(const TreeFile& other) const { return mode == other.mode && digest == other.digest; }
  std::string content() const;
};

// By path. It has no folders, and nothing of the .git at its top.
using Tree = std::map<std::string, TreeFile, std::less<>>;

// Is `path` the same as `folder`, or below it?
bool lies_in(std::string_view path, std::string_view folder);

TreeFile describe_file(const fs::path& path, bool executable = false);
Tree read_tree(const fs::path& folder);

// Makes a Tree of a tar stream, and no file of any of its names. Content that `known` lacks goes to `spool`,
// as far as there is room. So the stream can have any length, as it does after a large build.
class TreeCollector : public TarReader::Visitor {
 public:
  TreeCollector(const Tree& known, const fs::path& spool);
  ~TreeCollector() override;

  void begin(const TarEntry& entry) override;
  void content(std::string_view bytes) override;
  void end() override;

  Tree take() { return std::move(tree_); }

 private:
  bool has_room() const;

  const Tree& known_;
  std::shared_ptr<const fs::path> spool_path_;
  Descriptor spool_;
  std::uint64_t spooled_ = 0;
  std::unique_ptr<ContentHash> hash_;
  TarEntry entry_;
  std::uint64_t size_ = 0;
  Tree tree_;
};

}  // namespace postern::harness
