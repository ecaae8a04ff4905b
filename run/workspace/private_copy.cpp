#include "run/workspace/private_copy.hpp"

#include <sys/stat.h>

#include "common/error.hpp"
#include "run/workspace/git_files.hpp"
#include "run/workspace/git_layout.hpp"

namespace postern::workspace {
namespace {

// Git leaves this file alone, and `rm -r .git` does not.
constexpr const char* kCopyMark = "mark";

bool is_copied_folder(const std::string& name) {
  return is_gits_own_folder(name) && name != "objects" && name != "lfs" && name != "modules" &&
         name != "worktrees";
}

void copy_files(const fs::path& original, const fs::path& copy, const fs::path& base) {
  std::string digests;
  const auto copy_file = [&](const std::string& name) {
    const std::optional<File> file = read_plain(original / name);
    if (!file) return;
    create_file(copy / name, *file);
    digests += digest_of(file->content) + ' ' + name + '\0';
    if (name == "index" || name.starts_with("config") || name == "packed-refs")
      create_file(base / name, *file);
  };
  walk(original, Closed::skip, [&](const fs::path& folder, std::vector<Entry>& entries) {
    const std::string prefix = folder == original ? "" : folder.lexically_relative(original).native() + '/';
    make_folders(rebase(folder, original, copy));
    std::erase_if(entries, [&](const Entry& entry) {
      if (entry.is_folder()) return prefix.empty() && !is_copied_folder(entry.name);
      return entry.name.ends_with(".lock") || prefix + entry.name == "packed-refs" ||
             (prefix == "hooks/" && entry.name.ends_with(".sample"));
    });
    for (const Entry& entry : entries) {
      if (entry.type == fs::file_type::symlink)
        fs::copy_symlink(folder / entry.name, copy / prefix / entry.name);
      // What the caller cannot read, git could not either.
      if (entry.type == fs::file_type::regular && ::access((folder / entry.name).c_str(), R_OK) == 0)
        copy_file(prefix + entry.name);
    }
  });
  // Last, so that no ref is missed while git packs them.
  copy_file("packed-refs");
  create_file(base / "digests", {digests});
}

// The sandbox sees the original's objects one folder deeper, where a relative path would miss.
void fix_relative_alternates(const fs::path& original, const fs::path& base, std::vector<Cover>& mounts) {
  const std::string text = read_start(original / "objects/info/alternates", kMaxFileBytes);
  std::string whole;
  for (const std::string_view line : split(text, "\n"))
    whole += (line.starts_with('.') ? original / "objects" / line : fs::path(line)).native() + '\n';
  if (whole == text) return;
  create_file(base / "alternates", {whole});
  mounts.push_back({base / "alternates", original / kStoreName / "objects/info/alternates"});
}

// Git LFS checks out borrowed objects, but pushes only its own.
void link_large_files(const fs::path& original, const fs::path& copy) {
  walk(original / "lfs/objects", Closed::skip,
       [&](const fs::path& folder, const std::vector<Entry>& entries) {
         for (const Entry& entry : entries) {
           if (entry.is_folder()) continue;
           const fs::path name = (folder / entry.name).lexically_relative(original);
           make_folders((copy / name).parent_path());
           fs::create_symlink(original / kStoreName / name, copy / name);
         }
       });
}

}  // namespace

// It tells changes from no change, and guards against nobody.
std::string digest_of(std::string_view content) {
  return fmt::format("{:x}-{:x}", content.size(), std::hash<std::string_view>()(content));
}

std::vector<Cover> make_private_copy(const Repository& repository, const std::string& token) {
  make_folders(repository.store() / token);
  ::chmod(repository.store().c_str(), 0700);
  std::vector<Cover> mounts;
  for (const std::string& part : repository.parts) {
    const fs::path original = below(repository.path, part);
    const fs::path copy = below(repository.copy(), part);
    copy_files(original, copy, below(repository.base(), part));
    for (const Entry& entry : list_plain(original).value_or(std::vector<Entry>())) {
      if (!entry.is_folder() || is_gits_own_folder(entry.name) || entry.name == kStoreName) continue;
      make_folders(copy / entry.name);
      mounts.push_back({original / entry.name, original / entry.name});
    }
    // Git LFS looks for lfs/objects beside each folder that objects are borrowed from, by its whole path.
    for (const char* name : {"objects", "lfs/objects"}) {
      if (type_of(original / name) != fs::file_type::directory) continue;
      make_folders(copy / kStoreName / name);
      mounts.push_back({original / name, original / kStoreName / name});
    }
    link_large_files(original, copy);
    if (!is_there(copy / kStoreName / "objects")) continue;
    make_folders(copy / "objects/pack");
    fix_relative_alternates(original, below(repository.base(), part), mounts);
    create_file(copy / "objects/info/alternates", {(original / kStoreName / "objects\n").native()});
  }
  create_file(repository.copy() / kStoreName / kCopyMark, {});
  return mounts;
}

bool was_wiped(const Repository& repository) {
  return !is_there(repository.copy() / kStoreName / kCopyMark);
}

Digests read_base_digests(const Repository& repository, const std::string& part) {
  Digests digests;
  const std::string text = read_file(below(repository.base(), part) / "digests", kMaxFileBytes);
  for (const std::string_view line : split(text, {"\0", 1})) {
    const std::size_t space = line.find(' ');
    digests.emplace(line.substr(space + 1), line.substr(0, space));
  }
  return digests;
}

void remove_store(const Repository& repository) {
  walk(repository.store(), Closed::open, [](const fs::path& folder, auto&) { grant_owner(folder, S_IRWXU); });
  remove_tree(repository.store());
  ::rmdir(repository.store().parent_path().c_str());
}

}  // namespace postern::workspace
