#include "sdk/task/tree_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/words.hpp"
#include "sdk/task/tree.hpp"

namespace postern::harness {

Descriptor TreeWriter::open_parent(const std::string& path) const {
  Descriptor folder = open_file(folder_, O_PATH | O_DIRECTORY);
  for (const fs::path& name : fs::path(path).parent_path()) {
    ::mkdirat(folder.get(), name.c_str(), 0755);
    folder.reset(check(::openat(folder.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                       "make the folder of {}", quote(path)));
  }
  return folder;
}

void TreeWriter::begin(const TarEntry& entry) {
  using enum TarEntry::Kind;
  const Descriptor parent = open_parent(entry.path);
  const fs::path name = fs::path(entry.path).filename();
  int result = 0;
  if (entry.kind == folder) {
    open_parent(entry.path + "/.");
  } else if (entry.kind == link) {
    result = ::symlinkat(entry.target.c_str(), parent.get(), name.c_str());
  } else if (entry.kind == hard_link) {
    result = ::linkat(open_parent(entry.target).get(), fs::path(entry.target).filename().c_str(),
                      parent.get(), name.c_str(), 0);
  } else if (entry.kind == file) {
    file_.reset(::openat(parent.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    result = file_ ? ::fchmod(file_.get(), entry.executable ? 0755 : 0644) : -1;
  }
  check(result, "make a copy of {}", quote(entry.path));
}

void TreeWriter::content(std::string_view bytes) {
  check(write_all(file_.get(), bytes) ? 0 : -1, "write in {}", folder_.native());
}

void TreeWriter::put(const std::string& path, const TreeFile& file) {
  const bool is_link = file.mode == TreeFile::Mode::link;
  const std::string bytes = file.content();
  remove(path);
  begin({path, is_link ? TarEntry::Kind::link : TarEntry::Kind::file, file.mode == TreeFile::Mode::executable,
         is_link ? bytes : ""});
  if (!is_link) content(bytes);
  end();
}

void TreeWriter::remove(const std::string& path) {
  open_parent(path);
  remove_tree(folder_ / path);
}

}  // namespace postern::harness
