// Decides what the view holds. view_mounts.cpp builds it.
#include "run/view.hpp"

#include <pwd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <set>

#include "agent/manager/lifecycle/settings.hpp"
#include "common/error.hpp"
#include "common/system_bundles.hpp"
#include "run/caller.hpp"

namespace postern {
namespace {

using Kind = ViewStep::Kind;

// Ways into the kernel or other processes, wherever they are mounted.
bool is_kernel_interface(std::string_view type) {
  constexpr std::array<std::string_view, 13> kTypes{
      "cgroup", "cgroup2", "bpf",     "proc",       "sysfs",    "nsfs",       "devpts",
      "mqueue", "debugfs", "tracefs", "securityfs", "configfs", "binfmt_misc"};
  return std::ranges::count(kTypes, type) > 0;
}

// Containers' roots are many and private, and any overlay may show a secret under another name. But some
// systems extend /usr, /etc and /opt with one. An automount would stall, and FUSE admits only its owner.
bool is_left_out(const Mount& mount) {
  if (mount.type == "overlay")
    return !is_within(mount.point, "/usr") && !is_within(mount.point, "/etc") && mount.point != "/opt";
  return mount.type == "autofs" || mount.type.starts_with("fuse") || mount.type == "devtmpfs";
}

std::set<fs::path> home_folders(const User& user) {
  constexpr uid_t kFirstPerson = 1000;
  constexpr uid_t kLastPerson = 60000;
  std::vector<fs::path> named{"/home", "/root", user.home, caller_account().home};
  // Not getpwent(), which may list a whole directory service.
  const std::unique_ptr<FILE, int (*)(FILE*)> accounts(std::fopen("/etc/passwd", "re"), &std::fclose);
  while (const passwd* entry = accounts ? ::fgetpwent(accounts.get()) : nullptr) {
    if (entry->pw_uid >= kFirstPerson && entry->pw_uid <= kLastPerson && entry->pw_dir != nullptr)
      named.emplace_back(entry->pw_dir);
  }
  std::set<fs::path> homes;
  for (const fs::path& path : named) {
    std::error_code error;
    if (const fs::path real = fs::canonical(path, error);
        !error && real != "/" && fs::is_directory(real, error)) {
      homes.insert(real);
    }
  }
  return homes;
}

std::set<fs::path> system_bundles() {
  std::set<fs::path> bundles;
  for (const char* path : kSystemBundles) {
    if (std::error_code error; fs::is_regular_file(path, error)) bundles.insert(fs::canonical(path));
  }
  return bundles;
}

bool is_region(Kind kind) {
  return kind != Kind::link && kind != Kind::text && kind != Kind::host && kind != Kind::pinned &&
         kind != Kind::frozen;
}

}  // namespace

bool View::is_too_wide(const fs::path& folder, const User& user) {
  std::set<fs::path> personal = home_folders(user);
  // The sockets of the user's session, such as tmux's and ssh-agent's, are there.
  personal.insert({"/tmp", "/var/tmp", fmt::format("/run/user/{}", user.uid)});
  return std::ranges::any_of(personal, [&](const fs::path& path) { return is_within(path, folder); });
}

View::View(const ViewRequest& request, const User& user) : mounts_(read_mounts()) {
  steps_ = {{Kind::devices, "/dev"}, {Kind::processes, "/proc"}, {Kind::system, "/sys"}};
  for (const fs::path& home : home_folders(user)) hide(home);
  for (const char* folder : {"/run", "/var/run", "/tmp", "/var/tmp"}) hide(folder);
  steps_.push_back({Kind::home, user.home});

  if (!request.workspace.empty()) share(request.workspace, Kind::writable, "--workspace");
  for (const fs::path& path : request.writable) share(path, Kind::writable, "--rw");
  for (const fs::path& path : request.read_only) share(path, Kind::read_only, "--ro");
  for (const auto* paths :
       {&request.read_only, &request.writable, &request.policies, &request.secret, &request.masked}) {
    for (const fs::path& path : *paths) refuse_writable_links(fs::absolute(path));
  }
  add_repositories(request.repositories);
  add_tools(request.tools);
  if (!request.workspace.empty()) close_folder_above(request.workspace);
  // Moving a folder above a mount would free the mount's path for something else.
  for (const auto* paths : {&request.read_only, &request.writable}) {
    for (const fs::path& path : *paths) pin(fs::canonical(path).parent_path());
  }
  pin(request.workspace.parent_path());
  for (const fs::path& path : request.secret) protect_secret(path);
  for (const fs::path& path : request.masked) mask(path);
  for (const Mount& mount : mounts_) {
    if (is_kernel_interface(mount.type) && !hides(mount.point)) steps_.push_back({Kind::masked, mount.point});
  }
  add_host_mounts();

  if (!request.trust_directory.empty()) add_trust(request.trust_directory), add_account(user);
  // The copy of a git folder has the longer source, and so covers the folder if that is shared too.
  std::ranges::sort(steps_, {},
                    [](const ViewStep& step) { return std::tie(step.target, step.kind, step.source); });
}

void View::add_trust(const fs::path& directory) {
  for (const fs::path& path : pinned_) steps_.push_back({Kind::pinned, kTrustPath, path});
  steps_.push_back({Kind::read_only, kTrustPath, directory});
  // apt, wget and other users of GnuTLS read no variable.
  for (const fs::path& bundle : system_bundles()) {
    steps_.push_back({Kind::read_only, bundle, directory / "ca-bundle.pem"});
  }
  // Every name must go to the worker's resolver, which answers at any address.
  steps_.push_back({Kind::text, "/etc/resolv.conf", "nameserver 127.0.0.1\n"});
  steps_.push_back(
      {Kind::text, "/etc/hosts", fmt::format("127.0.0.1 localhost {}\n::1 localhost\n", host_name())});
}

// Java and ssh take the home from here, and not from HOME. A directory service is out of the sandbox's reach.
void View::add_account(const User& user) {
  const std::string accounts = try_read_file("/etc/passwd").value_or("");
  std::string shell = "/bin/sh";
  std::string head = fmt::format("{}:x:{}:{}:", user.name, user.uid, user.gid);
  std::string others;
  for (const std::string_view line : split(accounts, "\n")) {
    if (!line.starts_with(user.name + ':') || std::ranges::count(line, ':') != 6) {
      others += fmt::format("{}\n", line);
      continue;
    }
    const std::size_t last = line.rfind(':');
    head = line.substr(0, line.rfind(':', last - 1));
    shell = line.substr(last + 1);
  }
  const std::string entry = fmt::format("{}:{}:{}\n", head, user.home.native(), shell);
  if (accounts.find(entry) == std::string::npos)
    steps_.push_back({Kind::text, "/etc/passwd", entry + others});
}

// The step that decides what is at this path; none if it is the host's, read-only.
const ViewStep* View::enclosing(const fs::path& path) const {
  const ViewStep* best = nullptr;
  for (const ViewStep& step : steps_) {
    if (!is_region(step.kind) || !is_within(path, step.target)) continue;
    if (best == nullptr || std::tie(best->target, best->kind) < std::tie(step.target, step.kind))
      best = &step;
  }
  return best;
}

bool View::hides(const fs::path& path) const {
  const ViewStep* step = enclosing(path);
  return step != nullptr && step->kind != Kind::writable && step->kind != Kind::read_only;
}

bool View::leads_to_shared(const fs::path& path) const {
  return std::ranges::any_of(steps_, [&](const ViewStep& step) {
    return (step.kind == Kind::writable || step.kind == Kind::read_only || step.kind == Kind::link) &&
           is_within(step.target, path);
  });
}

bool View::is_writable(const fs::path& path) const {
  const ViewStep* step = enclosing(path);
  return step != nullptr && step->kind == Kind::writable;
}

bool View::is_private(const fs::path& path) const {
  const ViewStep* step = enclosing(path);
  return step != nullptr &&
         (step->kind == Kind::home ||
          (step->kind == Kind::scratch && step->target.filename() == "tmp" && step->source.empty()));
}

std::vector<fs::path> View::unwritable_paths() const {
  std::vector<fs::path> paths;
  for (const ViewStep& step : steps_) {
    const auto holds = [&](const fs::path& root) { return is_within(step.target, root); };
    if (is_region(step.kind) && !is_writable(step.target) && std::ranges::any_of(writable_, holds))
      paths.push_back(step.target);
  }
  return paths;
}

// An earlier run may have planted such a link, for root to follow now.
void View::refuse_writable_links(const fs::path& path, int links_left) const {
  fs::path folder;
  for (const fs::path& name : path) {
    std::error_code error;
    const fs::path next = folder / name;
    if (const fs::path target = fs::read_symlink(next, error); !error && links_left > 0) {
      if (is_writable(folder)) {
        throw Error("{} is a link that a sandbox could have made: name what it should lead to",
                    next.native());
      }
      refuse_writable_links(folder / target, links_left - 1);
    }
    folder = fs::canonical(next, error);
    if (error) return;
  }
}

// A bind mount can show the same file under a second name.
std::vector<fs::path> View::names_of(const fs::path& path) const {
  std::vector<fs::path> names{path};
  for (fs::path& name : names_in(mounts_, mounts_, path)) {
    if (name != path && name != "/") names.push_back(std::move(name));
  }
  return names;
}

// Also where a folder that holds it is mounted elsewhere. A pipe has no name.
std::vector<fs::path> View::names_inside(const fs::path& file) const {
  if (std::error_code error; !fs::is_regular_file(file, error)) return {};
  refuse_writable_links(file);
  const fs::path real = fs::canonical(file);
  std::vector<fs::path> names = names_of(real);
  for (const ViewStep& step : steps_) {
    if (is_region(step.kind) && step.source.starts_with('/') && is_within(real, step.source))
      names.push_back(real == step.source ? step.target : step.target / real.lexically_relative(step.source));
  }
  return names;
}

bool View::lets_write(const fs::path& file) const {
  return std::ranges::any_of(names_inside(file), [&](const fs::path& name) { return is_writable(name); });
}

bool View::keeps_hidden(const fs::path& file) const {
  return std::ranges::all_of(names_inside(file), [&](const fs::path& name) {
    // An overlay or a FUSE mount may show files that the sandbox sees under another name.
    if (hides(name) && enclosing(name)->kind != Kind::left_out) return true;
    return std::ranges::any_of(steps_, [&](const ViewStep& step) {
      return step.kind == Kind::frozen && step.target == name.parent_path() &&
             std::ranges::count(step.without, name.filename().native()) > 0;
    });
  });
}

void View::hide(const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (error) return;
  for (const fs::path& name : names_of(real)) {
    if (!hides(name)) steps_.push_back({Kind::scratch, name});
  }
}

void View::share(const fs::path& path, Kind kind, std::string_view flag) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) throw Error("{} {}: {}", flag, path.native(), error.message());
  const Mount* mount = mount_holding(mounts_, real);
  if (real == "/" || real == "/run" || real == "/dev" || is_within(real, "/sys") ||
      is_within(real, kTrustPath) || (mount != nullptr && is_kernel_interface(mount->type))) {
    throw Error("{} {}: it would give the sandbox a way out; share only the files that the command needs",
                flag, path.native());
  }
  steps_.push_back({kind, real, real, kind == Kind::read_only});
  if (kind == Kind::writable && std::ranges::count(writable_, real) == 0) writable_.push_back(real);
  fs::path named = fs::absolute(path).lexically_normal();
  if (!named.has_filename()) named = named.parent_path();
  if (named != real && hides(named)) steps_.push_back({Kind::link, named, real});
}

void View::add_repositories(const workspace::Mounts& mounts) {
  for (const auto& [work_tree, hidden] : mounts.shown)
    steps_.push_back({Kind::read_only, work_tree, work_tree, true, hidden});
  for (const auto& [source, target] : mounts.writable) steps_.push_back({Kind::writable, target, source});
  for (const auto& [source, target] : mounts.read_only) steps_.push_back({Kind::read_only, target, source});
  pinned_.insert(mounts.pinned.begin(), mounts.pinned.end());
}

void View::add_tools(const HomeTools& tools) {
  std::vector<ViewStep> added;
  for (const fs::path& path : tools.shown) {
    if (hides(path) && (added.empty() || !is_within(path, added.back().target)))
      added.push_back({Kind::read_only, path, path, true});
  }
  for (const auto& [link, content] : tools.links) {
    if (hides(link)) added.push_back({Kind::link, link, content});
  }
  steps_.insert(steps_.end(), added.begin(), added.end());
}

// What is written beside the workspace would be lost, so it fails. The home and its dot folders are needed.
void View::close_folder_above(const fs::path& shared) {
  fs::path folder = shared.parent_path();
  while (!hides(folder) && folder != "/") folder = folder.parent_path();
  const ViewStep* region = enclosing(folder);
  if (region != nullptr && region->kind == Kind::home && region->target != folder &&
      !folder.filename().native().starts_with('.'))
    steps_.push_back({Kind::scratch, folder, "0755"});
}

// A mount on the file would not do. An editor writes a draft beside it, and the kernel drops the mount when
// the draft is renamed.
void View::protect_secret(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error || !fs::is_regular_file(real, error)) return mask(path);
  std::vector<fs::path> names = names_of(real);
  // The file may be saved over the link that leads to it, or the link turned to a new folder beside it.
  const fs::path named = fs::canonical(fs::absolute(path).parent_path()) / path.filename();
  if (named != real) names.push_back(named);
  for (const fs::path& name : names) {
    std::erase_if(steps_, [&](const ViewStep& step) { return step.target == name; });
    if (hides(name)) continue;
    const fs::path folder = name.parent_path();
    const ViewStep* region = enclosing(folder);
    // The sandbox must be able to add names at the top of its workspace, and in a git folder.
    if (is_writable(folder) && (region->target == folder || region->target != region->source)) {
      throw Error(
          "{} could not stay hidden if it were saved again, since the sandbox can add files beside it: move "
          "it to your home, or to a folder of its own",
          name.native());
    }
    pin(folder);
    freeze(folder, name.filename());
  }
}

void View::freeze(const fs::path& folder, const std::string& without) {
  const auto frozen = std::ranges::find_if(
      steps_, [&](const ViewStep& step) { return step.kind == Kind::frozen && step.target == folder; });
  (frozen != steps_.end() ? *frozen : steps_.emplace_back(ViewStep{Kind::frozen, folder}))
      .without.push_back(without);
}

void View::mask(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  if (error) return;  // a pipe, which has no name
  for (const fs::path& name : names_of(real)) {
    if (hides(name)) continue;
    if (fs::exists(name, error)) pin(name);
    steps_.push_back({Kind::masked, name, name});
  }
}

// With the folders above it.
void View::pin(const fs::path& path) {
  for (fs::path each = path; each.has_relative_path(); each = each.parent_path()) {
    if (is_writable(each.parent_path())) pinned_.insert(each);
  }
}

// An overlay shows what lies beneath the mounts in its folder, so each of those mounts needs a step.
void View::add_host_mounts() {
  std::vector<ViewStep> added{{Kind::host, "/"}};
  for (const Mount& mount : mounts_) {
    const bool on_top = mount_holding(mounts_, mount.point) == &mount;
    if (mount.point == "/" || !on_top) continue;
    const ViewStep* region = enclosing(mount.point);
    if (region == nullptr) {
      added.push_back({is_left_out(mount) ? Kind::left_out : Kind::host, mount.point, mount.type});
    } else if (region->cuts_sockets && region->target != mount.point) {
      added.push_back(
          {mount.type == "autofs" ? Kind::left_out : Kind::read_only, mount.point, mount.point, true});
    }
  }
  steps_.insert(steps_.end(), added.begin(), added.end());
}

}  // namespace postern
