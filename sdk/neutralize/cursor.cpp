#include "sdk/neutralize/cursor.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <random>

#include "common/error.hpp"
#include "sdk/neutralize/folding.hpp"

namespace postern::neutral {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int kMaxLinks = 40;  // as in the kernel

Kind kind_of_mode(mode_t mode) {
  if (S_ISREG(mode)) return Kind::file;
  if (S_ISDIR(mode)) return Kind::folder;
  return S_ISLNK(mode) ? Kind::link : Kind::special;
}

// Lends a read-only folder its owner's write permission. If that fails, so will the write, with its own
// cause.
class WritePermission {
 public:
  explicit WritePermission(int folder) : folder_(folder) {
    lent_ = ::fstat(folder, &status_) == 0 && (status_.st_mode & S_IWUSR) == 0 &&
            status_.st_uid == ::geteuid() && ::fchmod(folder, status_.st_mode | S_IWUSR) == 0;
  }
  WritePermission(const WritePermission&) = delete;
  WritePermission& operator=(const WritePermission&) = delete;
  ~WritePermission() {
    if (lent_) ::fchmod(folder_, status_.st_mode);
  }

 private:
  int folder_;
  struct stat status_{};
  bool lent_;
};

}  // namespace

Cursor::Cursor(std::filesystem::path top)
    : top_(std::move(top)),
      folder_(check(::open(top_.c_str(), kFolderFlags), "open {}", top_.native())),
      trail_{identify(folder_.get())} {}

Cursor::Cursor(const Cursor& other, bool from_top)
    : top_(other.top_), trail_(other.trail_), path_(other.path_) {
  folder_.reset(check(::openat(other.folder_.get(), ".", kFolderFlags), "open its folder"));
  while (from_top && !is_at_top()) leave();
}

Cursor::Identity Cursor::identify(int fd) {
  struct statx status{};
  check(::statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status), "examine it");
  const dev_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
  return {device, status.stx_ino, (status.stx_mask & STATX_MNT_ID) != 0 ? status.stx_mnt_id : device};
}

void Cursor::require_same_mount(const Identity& identity) const {
  if (identity.mount != trail_.front().mount) throw Error("it is a mount point, and was left alone");
}

std::string Cursor::path_to(std::string_view name) const {
  if (!name.empty()) return path_ + std::string(name);
  return path_.empty() ? "." : path_.substr(0, path_.size() - 1);
}

void Cursor::enter(const std::string& name) {
  const Descriptor found(check(::openat(folder_.get(), name.c_str(), kFolderFlags | O_PATH), "open it"));
  const Identity identity = identify(found.get());
  require_same_mount(identity);
  // Opening "." takes the right to search, without which there would be no way back.
  folder_.reset(check(::openat(found.get(), ".", kFolderFlags), "open it"));
  trail_.push_back(identity);
  path_.append(name).push_back('/');
}

void Cursor::leave() {
  if (is_at_top()) throw Error("it leads out of the tree");
  Descriptor parent(check(::openat(folder_.get(), "..", kFolderFlags), "go back from it"));
  if (identify(parent.get()) != trail_[trail_.size() - 2]) throw Error("it was moved during the work");
  folder_ = std::move(parent);
  trail_.pop_back();
  path_.pop_back();
  path_.erase(path_.rfind('/') + 1);
}

Kind Cursor::kind_of(const std::string& name) const {
  struct stat status{};
  check(::fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "examine {}", name);
  return kind_of_mode(status.st_mode);
}

std::optional<Cursor::Found> Cursor::follow(std::string_view path) const try {
  if (path.empty() || path.find('\0') != path.npos) return std::nullopt;
  Cursor place(*this, false);
  std::string rest(path);
  for (int links = 0; !rest.empty();) {
    if (rest.starts_with('/')) {
      if (!(rest + '/').starts_with(top_.native() + '/')) return std::nullopt;
      rest.replace(0, top_.native().size(), ".");
      place = Cursor(place, true);
    }
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, rest.find_first_not_of('/', name.size()));
    if (name == ".") continue;
    if (name == "..") {
      place.leave();
    } else if (const Kind kind = place.kind_of(name); kind == Kind::folder) {
      place.enter(name);
    } else if (kind == Kind::link && ++links <= kMaxLinks) {
      rest = place.read_link(name) + '/' + rest;
    } else if (kind != Kind::link && rest.empty()) {
      return Found{std::move(place), name, kind};
    } else {
      return std::nullopt;
    }
  }
  return Found{std::move(place), "", Kind::folder};
} catch (const Error&) {
  return std::nullopt;
}

std::optional<Cursor> Cursor::find_folder(std::string_view path) const {
  auto found = follow(path);
  if (!found || found->kind != Kind::folder) return std::nullopt;
  return std::move(found->folder);
}

bool Cursor::leads_to_file(std::string_view path) const {
  const auto found = follow(path);
  return found && found->kind != Kind::folder;
}

std::vector<Entry> Cursor::list() const {
  Descriptor own(check(::openat(folder_.get(), ".", kFolderFlags), "list it"));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(own.get()), ::closedir);
  check(stream ? own.release() : -1, "list it");
  std::vector<Entry> entries;
  while (true) {
    errno = 0;
    const dirent* found = ::readdir(stream.get());
    if (found == nullptr) break;
    const std::string name = found->d_name;
    if (name == "." || name == "..") continue;
    entries.push_back(
        {name, fold(name),
         found->d_type == DT_UNKNOWN ? kind_of(name) : kind_of_mode(DTTOIF(mode_t{found->d_type}))});
  }
  check(errno == 0 ? 0 : -1, "list it");
  return entries;
}

std::string Cursor::read(const std::string& name, std::size_t most) const {
  const Descriptor file(
      check(::openat(folder_.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC),
            "read it"));
  require_same_mount(identify(file.get()));
  struct stat status{};
  check(::fstat(file.get(), &status), "examine it");
  if (!S_ISREG(status.st_mode)) throw Error("it was replaced during the work");
  std::string content;
  char buffer[8192];
  while (content.size() < most) {
    const std::size_t wanted = std::min(sizeof buffer, most - content.size());
    const ssize_t count = check(TEMP_FAILURE_RETRY(::read(file.get(), buffer, wanted)), "read it");
    if (count == 0) break;
    content.append(buffer, static_cast<std::size_t>(count));
  }
  return content;
}

std::string Cursor::read_whole(const std::string& name, std::size_t most) const {
  std::string content = read(name, most + 1);
  if (content.size() > most) throw Error("it is over the limit of {} MiB", most >> 20U);
  return content;
}

bool Cursor::finds(const std::string& name) const {
  struct stat status{};
  return ::fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

std::string Cursor::read_link(const std::string& name) const {
  char target[PATH_MAX];
  const ssize_t size = check(::readlinkat(folder_.get(), name.c_str(), target, sizeof target), "read it");
  return {target, static_cast<std::size_t>(size)};
}

void Cursor::remove(const Entry& entry) const {
  const WritePermission permission(folder_.get());
  check(::unlinkat(folder_.get(), entry.name.c_str(), entry.kind == Kind::folder ? AT_REMOVEDIR : 0),
        "remove it");
}

void Cursor::replace(const std::string& name, std::string_view content) const {
  const int folder = folder_.get();
  const WritePermission permission(folder);
  struct stat old{};
  check(::fstatat(folder, name.c_str(), &old, AT_SYMLINK_NOFOLLOW), "examine it");
  const std::string draft = fmt::format(".postern-{:x}", std::random_device()());
  const Descriptor file(
      check(::openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), "rewrite it"));
  try {
    while (!content.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::write(file.get(), content.data(), content.size()));
      content.remove_prefix(static_cast<std::size_t>(check(count, "rewrite it")));
    }
    if (::fchown(file.get(), old.st_uid, old.st_gid) != 0 && ::geteuid() == 0) check(-1, "keep its owner");
    check(::fchmod(file.get(), old.st_mode & 0666), "keep its mode");
    check(::fsync(file.get()), "rewrite it");
    check(::renameat(folder, draft.c_str(), folder, name.c_str()), "rewrite it");
  } catch (const Error&) {
    ::unlinkat(folder, draft.c_str(), 0);
    throw;
  }
}

}  // namespace postern::neutral
