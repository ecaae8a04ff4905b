// Builds a view with the kernel's mount calls.
//
// This runs as root among files that another sandbox may be changing, so no path is resolved through a
// link, and every mount is made on a descriptor.
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>

#include "common/error.hpp"
#include "run/view.hpp"

namespace postern {
namespace {

using Kind = ViewStep::Kind;
using Options = std::map<std::string, std::string>;

constexpr unsigned kPlain = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
constexpr std::size_t kMaxFrozenNames = 2000;

Descriptor open_without_links(int from, const fs::path& path) {
  open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  return Descriptor(static_cast<int>(::syscall(SYS_openat2, from, path.c_str(), &how, sizeof how)));
}

mode_t type_of(const Descriptor& file) {
  struct stat info{};
  return ::fstat(file.get(), &info) == 0 ? info.st_mode & S_IFMT : 0;
}

// Empty, with errno set, on failure.
Descriptor try_new_mount(const char* type, const Options& options, unsigned attributes) {
  const Descriptor context(::fsopen(type, FSOPEN_CLOEXEC));
  if (!context) return {};
  for (const auto& [key, value] : options) {
    if (::fsconfig(context.get(), FSCONFIG_SET_STRING, key.c_str(), value.c_str(), 0) != 0) return {};
  }
  if (::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) return {};
  return Descriptor(::fsmount(context.get(), FSMOUNT_CLOEXEC, attributes));
}

Descriptor new_mount(const char* type, const Options& options, unsigned attributes = kPlain) {
  Descriptor mount = try_new_mount(type, options, attributes);
  check(mount.get(), "mount {} for the sandbox", type);
  return mount;
}

Descriptor bind_mount(const fs::path& source, unsigned attributes, unsigned flags = AT_RECURSIVE) {
  const Descriptor file = open_without_links(AT_FDCWD, source);
  check(file.get(), "share {}", source.native());
  if (type_of(file) == S_IFCHR) attributes &= ~unsigned{MOUNT_ATTR_NODEV};
  Descriptor mount(
      check(::open_tree(file.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags),
            "share {}", source.native()));
  mount_attr wanted{.attr_set = attributes};
  check(::mount_setattr(mount.get(), "", AT_EMPTY_PATH | flags, &wanted, sizeof wanted), "restrict {}",
        source.native());
  return mount;
}

class Builder {
 public:
  explicit Builder(const ViewBuilding& building) : building_(building), root_(building.staging / "root") {
    check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the sandbox's mounts private");
    check(::mount("postern", building.staging.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755"),
          "mount a tmpfs at {}", building.staging.native());
    make_directory(root_, 0755);
    make_directory(building.staging / "empty", 0755);
    make_directory(building.staging / "masked-folder", 0);
    replace_file(building.staging / "masked-file", "", 0);
  }

  void apply(const ViewStep& step) {
    const fs::path& target = step.target;
    switch (step.kind) {
      case Kind::host:
        return add_host_mount(target, step.source);
      case Kind::left_out:
        return leave_out(target);
      case Kind::scratch:
        return put(new_mount("tmpfs",
                             {{"mode", target.filename() == "tmp" && step.source.empty() ? "1777" : "0755"}}),
                   target);
      case Kind::home:
        if (!step.source.empty()) return put(bind_mount(step.source, kPlain), target);
        return put(new_mount("tmpfs", {{"mode", "0700"},
                                       {"uid", std::to_string(building_.uid)},
                                       {"gid", std::to_string(building_.gid)}}),
                   target);
      case Kind::devices:
        return add_devices();
      case Kind::processes:
        return put(new_mount("proc", {{"hidepid", "invisible"}}, kPlain | MOUNT_ATTR_NOEXEC), target);
      case Kind::system:
        return put(new_mount("sysfs", {}, kPlain | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY), target);
      case Kind::pinned:
        return add_pin(step.source, target);
      case Kind::frozen:
        return freeze(target, step.without);
      case Kind::writable:
        return put(bind_mount(step.source, kPlain), target);
      case Kind::read_only:
        if (const Descriptor overlay =
                step.cuts_sockets ? try_overlay(step.source, step.without) : Descriptor())
          return put(overlay, target);
        if (!step.without.empty()) {
          throw Error("cannot lay an overlay on {} to hide its untracked files: {}; start at its top",
                      target.native(), describe_errno(errno));
        }
        return put_read_only(step.source, target);
      case Kind::link:
        return link(step.source, target);
      case Kind::text:
        return add_text(step.source, target);
      case Kind::masked:
        if (const Descriptor there = find(target)) {
          put_read_only(building_.staging / (type_of(there) == S_IFDIR ? "masked-folder" : "masked-file"),
                        target);
        }
    }
  }

  void enter() const {
    check(::chdir(root_.c_str()), "enter the sandbox's root");
    check(::syscall(SYS_pivot_root, ".", "."), "change to the sandbox's root");
    check(::umount2(".", MNT_DETACH), "let go of the host's root");
  }

 private:
  Descriptor find(const fs::path& target) const {
    return open_without_links(AT_FDCWD, rebase(target, "/", root_));
  }

  // Makes what is missing. Folders made in the private home are the user's, to put more beside them.
  Descriptor find_or_make(const fs::path& target, bool folder) const {
    if (Descriptor there = find(target); there || errno != ENOENT) return there;
    const Descriptor parent = find_or_make(target.parent_path(), true);
    const fs::path name = target.filename();
    if (!parent || (folder ? ::mkdirat(parent.get(), name.c_str(), 0755)
                           : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0644, 0)) != 0) {
      return {};
    }
    Descriptor made = find(target);
    struct stat above{};
    if (made && ::fstat(parent.get(), &above) == 0 &&
        ::fchownat(made.get(), "", above.st_uid, above.st_gid, AT_EMPTY_PATH) != 0) {
      return {};
    }
    return made;
  }

  void put(const Descriptor& mount, const fs::path& target) const {
    const Descriptor point = find_or_make(target, type_of(mount) == S_IFDIR);
    check(point ? ::move_mount(mount.get(), "", point.get(), "",
                               MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH)
                : -1,
          "mount {} in the sandbox", target.native());
  }

  void put_read_only(const fs::path& source, const fs::path& target) const {
    put(bind_mount(source, kPlain | MOUNT_ATTR_RDONLY), target);
  }

  void link(const fs::path& source, const fs::path& target) const {
    // Where it cannot be made, the path is still there under its real name.
    if (const Descriptor parent = find_or_make(target.parent_path(), true)) {
      static_cast<void>(::symlinkat(source.c_str(), parent.get(), target.filename().c_str()));
    }
  }

  void add_text(std::string_view text, const fs::path& target) {
    // A host that lacks the file gets by on libc's defaults, and so does the sandbox.
    if (!find(target)) return;
    const fs::path file = building_.staging / std::to_string(++made_);
    replace_file(file, text, 0644);
    put_read_only(file, target);
  }

  // The kernel refuses to rename or remove what is a mount point anywhere in the namespace. A mount at the
  // path itself would also stop files from being renamed into and out of it.
  void add_pin(const fs::path& path, const fs::path& hideout) {
    const fs::path place = hideout / std::to_string(++made_);
    put(bind_mount(path.parent_path(), kPlain | MOUNT_ATTR_RDONLY, 0), place);
    const bool is_folder = type_of(find(place / path.filename())) == S_IFDIR;
    put_read_only(building_.staging / (is_folder ? "masked-folder" : "masked-file"), place / path.filename());
  }

  // A tmpfs takes the folder's place, with each present name mounted on it.
  void freeze(const fs::path& folder, const std::vector<std::string>& without) const {
    const Descriptor original = find(folder);
    struct stat info{};
    if (::fstat(original.get(), &info) != 0) return;
    std::vector<std::string> names = list_directory(path_of(original.get()));
    std::erase_if(names, [&](const std::string& name) { return std::ranges::count(without, name) > 0; });
    if (names.size() > kMaxFrozenNames) {
      throw Error("{} holds a secret's file among over {} others: move that to a folder of its own",
                  folder.native(), kMaxFrozenNames);
    }
    const Descriptor mount = new_mount("tmpfs", {{"mode", fmt::format("{:o}", info.st_mode & 0777)},
                                                 {"uid", std::to_string(info.st_uid)},
                                                 {"gid", std::to_string(info.st_gid)}});
    put(mount, folder);
    for (const std::string& name : names) {
      std::error_code not_a_link;
      const fs::path target = fs::read_symlink(path_of(original.get()) / name, not_a_link);
      if (!not_a_link) {
        link(target, folder / name);
      } else if (const Descriptor entry{
                     ::open_tree(original.get(), name.c_str(),
                                 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW | AT_RECURSIVE)}) {
        put(entry, folder / name);
      }
    }
    mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY};
    check(::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &read_only, sizeof read_only), "restrict {}",
          folder.native());
  }

  // The top layer of an overlay, which hides these paths of `source`. Its folders give the overlay's their
  // owners and modes.
  Descriptor make_whiteouts(const Descriptor& source, const std::vector<std::string>& paths) {
    const fs::path layer = building_.staging / std::to_string(++made_);
    for (const fs::path path : paths) {
      fs::path folder;
      for (const fs::path& name : "." / path.parent_path()) {
        folder /= name;
        const fs::path made = (layer / folder).lexically_normal();
        if (::mkdir(made.c_str(), 0) != 0) continue;
        struct stat info{};
        ::fstat(open_without_links(source.get(), folder).get(), &info);
        check(::chown(made.c_str(), info.st_uid, info.st_gid) | ::chmod(made.c_str(), info.st_mode & 0777),
              "hide {}", path.native());
      }
      check(::mknod((layer / path).c_str(), S_IFCHR, 0), "hide {}", path.native());
    }
    return open_file(layer, O_PATH);
  }

  // A read-only mount does not stop connect() to a Unix socket, or a write to a pipe. Through an overlay
  // they are other inodes, with nobody at the far end. Empty, with errno set, on failure.
  Descriptor try_overlay(const fs::path& folder, const std::vector<std::string>& without = {}) {
    const Descriptor source = open_without_links(AT_FDCWD, folder);
    const Descriptor empty = open_file(building_.staging / "empty", O_PATH);
    errno = ENOTDIR;
    if (type_of(source) != S_IFDIR) return {};
    std::string layers = path_of(source.get()).native() + ":" + path_of(empty.get()).native();
    const Descriptor whiteouts = without.empty() ? Descriptor() : make_whiteouts(source, without);
    if (whiteouts) layers = path_of(whiteouts.get()).native() + ":" + layers;
    return try_new_mount("overlay", {{"lowerdir", layers}}, kPlain | MOUNT_ATTR_RDONLY);
  }

  void leave_out(const fs::path& point) {
    if (type_of(find(point)) != S_IFDIR) return add_text("", point);
    put(new_mount("tmpfs", {{"mode", "0755"}}), point);
  }

  void add_host_mount(const fs::path& point, std::string_view type) {
    const Descriptor source = open_without_links(AT_FDCWD, point);
    if (point != "/" && !find(point)) return;
    const unsigned attributes = kPlain | MOUNT_ATTR_RDONLY;
    const bool has_no_sockets = type_of(source) == S_IFREG || type == "vfat" || type == "exfat" ||
                                type == "squashfs" || type == "iso9660";
    if (has_no_sockets) return put(bind_mount(point, attributes, 0), point);
    if (type_of(source) != S_IFDIR) return leave_out(point);

    if (const Descriptor overlay = try_overlay(point)) return put(overlay, point);
    const std::string cause = fmt::format("cannot lay an overlay on {} to cut off its Unix sockets: {}",
                                          point.native(), describe_errno(errno));
    if (building_.accept_host_sockets) return put(bind_mount(point, attributes, 0), point);
    if (point == "/") throw Error("{}; load the overlay module, or pass --accept-risk host-sockets", cause);
    if (point == "/usr" || point == "/etc")
      throw Error("{}; pass --ro {} to share it with its sockets", cause, point.native());
    building_.warn(cause + "; it is left out unless --ro names it");
    leave_out(point);
  }

  void add_devices() const {
    constexpr unsigned kDevices = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC;
    put(new_mount("tmpfs", {{"mode", "0755"}}), "/dev");
    for (const char* device :
         {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}) {
      if (fs::exists(device)) put(bind_mount(device, kDevices), device);
    }
    put(new_mount("devpts", {{"ptmxmode", "0666"}, {"mode", "0620"}}, kDevices), "/dev/pts");
    put(new_mount("tmpfs", {{"mode", "1777"}}), "/dev/shm");
    // ttyname() finds the caller's terminal here; the user's other terminals stay out of reach.
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
      if (const char* terminal = ::ttyname(fd)) {
        put(bind_mount(terminal, kDevices), "/dev/console");
        break;
      }
    }
    link("pts/ptmx", "/dev/ptmx");
    link("/proc/self/fd", "/dev/fd");
    link("fd/0", "/dev/stdin");
    link("fd/1", "/dev/stdout");
    link("fd/2", "/dev/stderr");
  }

  const ViewBuilding& building_;
  fs::path root_;
  int made_ = 0;
};

}  // namespace

void enter_view(const std::vector<ViewStep>& steps, const ViewBuilding& building) {
  const mode_t callers_mask = ::umask(0);
  Builder builder(building);
  for (const ViewStep& step : steps) builder.apply(step);
  builder.enter();
  ::umask(callers_mask);
}

}  // namespace postern
