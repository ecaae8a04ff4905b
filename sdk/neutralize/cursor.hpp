// Stands in one folder of a hostile tree, and moves and acts by single names, so that nothing leads it
// outside.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace postern::neutral {

enum class Kind : std::uint8_t { file, folder, link, special };

struct Entry {
  std::string name;
  std::u32string folded;
  Kind kind;
};

// It holds one descriptor at any depth. Its methods throw Error, whose text leaves the path to the caller.
class Cursor {
 public:
  struct Found;

  // `top` is canonical.
  explicit Cursor(std::filesystem::path top);

  bool is_at_top() const { return trail_.size() == 1; }
  // Relative to the top.
  std::string path_to(std::string_view name) const;

  // Refuses a link and another mount.
  void enter(const std::string& name);
  // Throws if the folder was moved meanwhile.
  void leave();
  // The folder that a path leads to from here, as the kernel would find it. None if it is no folder, or if
  // any step of the way lies outside the tree.
  std::optional<Cursor> find_folder(std::string_view path) const;
  // Whatever a path leads to, by the same rule.
  std::optional<Found> follow(std::string_view path) const;
  // Whether that is anything but a folder.
  bool leads_to_file(std::string_view path) const;

  std::vector<Entry> list() const;
  // The first `most` bytes of a regular file.
  std::string read(const std::string& name, std::size_t most) const;
  // Throws if it has over `most` bytes, which is a whole number of MiB.
  std::string read_whole(const std::string& name, std::size_t most) const;
  // Whether the file system finds an entry by this name, which may be spelt otherwise in list().
  bool finds(const std::string& name) const;
  std::string read_link(const std::string& name) const;

  // Both work in a read-only folder of the caller's, which stays read-only. A folder must be empty.
  void remove(const Entry& entry) const;
  // Makes a new file, so that other hard links keep the old content.
  void replace(const std::string& name, std::string_view content) const;

 private:
  struct Identity {
    dev_t device;
    std::uint64_t inode;
    std::uint64_t mount;
    bool operator==(const Identity&) const = default;
  };

  static Identity identify(int fd);
  Cursor(const Cursor& other, bool from_top);
  Kind kind_of(const std::string& name) const;
  void require_same_mount(const Identity& identity) const;

  std::filesystem::path top_;
  Descriptor folder_;
  std::vector<Identity> trail_;
  std::string path_;  // empty, or ends in a slash
};

struct Cursor::Found {
  Cursor folder;     // what was found, or the folder that holds it
  std::string name;  // empty for a folder
  Kind kind;
};

}  // namespace postern::neutral
