#include "sdk/task/tree.hpp"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>

#include "common/words.hpp"

namespace postern::harness {

class ContentHash {
 public:
  ContentHash() { require(context_ ? ::EVP_DigestInit_ex(context_.get(), ::EVP_sha256(), nullptr) : 0); }

  void add(std::string_view bytes) {
    require(::EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }
  std::string finish() {
    std::string digest(32, '\0');
    require(::EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr));
    return digest;
  }

 private:
  static void require(int result) {
    if (result != 1) throw Error("cannot compute a file's SHA-256 digest");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&::EVP_MD_CTX_free)> context_{::EVP_MD_CTX_new(), ::EVP_MD_CTX_free};
};

namespace {

TreeFile link_to(std::string target) {
  const std::size_t size = target.size();
  return {.mode = TreeFile::Mode::link, .digest = std::move(target), .size = size};
}

}  // namespace

TreeFile describe_file(const fs::path& path, bool executable) {
  TreeFile file{.mode = executable ? TreeFile::Mode::executable : TreeFile::Mode::plain,
                .store = std::make_shared<const fs::path>(path)};
  const Descriptor input = open_file(path, O_RDONLY | O_NOFOLLOW);
  ContentHash hash;
  std::array<char, 65536> buffer;
  while (const ssize_t size = check(TEMP_FAILURE_RETRY(::read(input.get(), buffer.data(), buffer.size())),
                                    "read {}", printable(path.native()))) {
    hash.add({buffer.data(), static_cast<std::size_t>(size)});
    file.size += static_cast<std::uint64_t>(size);
  }
  file.digest = hash.finish();
  return file;
}

std::string TreeFile::content() const {
  if (mode == Mode::link) return digest;
  const Descriptor input = open_file(*store, O_RDONLY | O_NOFOLLOW);
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at < size;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pread(input.get(), &bytes[at], size - at, static_cast<off_t>(offset + at)));
    if (count <= 0) throw Error("cannot read {} again", printable(store->native()));
    at += static_cast<std::size_t>(count);
  }
  return bytes;
}

bool lies_in(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

Tree read_tree(const fs::path& folder) {
  Tree tree;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const std::string path = entry->path().lexically_relative(folder);
    const fs::file_status status = entry->symlink_status();
    if (path == ".git") {
      entry.disable_recursion_pending();
    } else if (fs::is_symlink(status)) {
      tree[path] = link_to(fs::read_symlink(entry->path()));
    } else if (fs::is_regular_file(status)) {
      tree[path] =
          describe_file(entry->path(), (status.permissions() & fs::perms::owner_exec) != fs::perms::none);
    }
  }
  return tree;
}

TreeCollector::TreeCollector(const Tree& known, const fs::path& spool)
    : known_(known),
      spool_path_(std::make_shared<const fs::path>(spool)),
      spool_(open_file(spool, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600)) {}

TreeCollector::~TreeCollector() = default;

void TreeCollector::begin(const TarEntry& entry) {
  entry_ = entry;
  size_ = 0;
  hash_ = std::make_unique<ContentHash>();
}

// Large new files, as a build makes them, leave a quarter of the room to edits.
bool TreeCollector::has_room() const {
  const bool is_edit = size_ <= 1U << 20U || known_.contains(entry_.path);
  return size_ <= kMaxChangedBytes && spooled_ + size_ <= (is_edit ? kMaxTreeBytes : kMaxTreeBytes / 4 * 3);
}

void TreeCollector::content(std::string_view bytes) {
  hash_->add(bytes);
  size_ += bytes.size();
  if (has_room()) check(write_all(spool_.get(), bytes) ? 0 : -1, "write {}", spool_path_->native());
}

void TreeCollector::end() {
  using enum TarEntry::Kind;
  TreeFile found{.mode = TreeFile::Mode::special};
  if (entry_.kind == link) found = link_to(entry_.target);
  if (const auto earlier = tree_.find(entry_.target); entry_.kind == hard_link && earlier != tree_.end())
    found = earlier->second;
  if (entry_.kind == file) {
    found = {entry_.executable ? TreeFile::Mode::executable : TreeFile::Mode::plain, hash_->finish(), size_,
             spool_path_, spooled_};
    if (const auto before = known_.find(entry_.path); before != known_.end() && before->second == found) {
      found = before->second;
    } else if (has_room()) {
      spooled_ += size_;
    } else {
      found.store.reset();
    }
    check(::ftruncate(spool_.get(), static_cast<off_t>(spooled_)), "write {}", spool_path_->native());
  }
  if (entry_.kind != folder && !lies_in(entry_.path, ".git")) tree_[entry_.path] = std::move(found);
}

}  // namespace postern::harness
