#include "tests/support/testbed.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/host/network_namespace.hpp"
#include "common/host/unix_socket.hpp"

namespace postern::test {
namespace {

Descriptor enter_new_network() {
  check(::unshare(CLONE_NEWNET), "make a network namespace");
  // Duplicate address detection and router solicitations would be noise to the catcher.
  try_write_file("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
  try_write_file("/proc/sys/net/ipv6/conf/default/router_solicitations", "0");
  try_write_file("/proc/sys/net/ipv4/ping_group_range", "0 65535");
  return own_network_namespace();
}

// The kernel sets up a link and its IPv6 addresses in the background, even with no duplicate address
// detection. An address is ready once it has its local route.
void await_wire(const Descriptor& network, const Words& addresses) {
  await("the link and its addresses", [&] {
    const std::string state = shell("ip link show wire; ip -6 route show table local", network.get());
    const auto has = [&](const std::string& text) { return state.find(text) != std::string::npos; };
    return has("state UP") && std::ranges::all_of(addresses, [&](const std::string& each) {
             return has("local " + each + ' ');
           });
  });
}

}  // namespace

Testbed& bed() {
  static Testbed* testbed = nullptr;
  if (testbed == nullptr) (testbed = new Testbed)->set_up();
  return *testbed;
}

void Testbed::set_up() {
  if (::geteuid() != 0) throw Error("this suite needs root");
  ::umask(022);
  build = fs::canonical(fs::read_symlink("/proc/self/exe").parent_path() / "../..");
  postern = build / "bin/postern";
  root_ = Cgroup::make(Cgroup::own().path() / fmt::format("postern-test-{}", ::getpid()));

  // However the suite ends, this kills what it started; the mounts and namespaces go with that.
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  janitor_pid_ = check(::fork(), "fork");
  if (janitor_pid_ == 0) {
    ours.reset();
    ::setsid();
    char ignored = 0;
    static_cast<void>(::read(theirs.get(), &ignored, 1));
    Cgroup::destroy(root_->path());
    ::_exit(0);
  }
  janitor_ = std::move(ours);
  root_->write("cgroup.subtree_control", "+memory");
  tools = make_cgroup();

  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  folder = is_within(build, "/srv") || is_within(POSTERN_SOURCE_DIR, "/srv") ? "/media" : "/srv";
  for (const fs::path& point : {fs::path("/run"), folder}) {
    check(::mount("test", point.c_str(), "tmpfs", 0, "mode=0755"), "mount a tmpfs at {}", point.native());
  }
  make_directory(workspace = folder / "workspace", 0777);

  outside = enter_new_network();
  inside = enter_new_network();
  shell(fmt::format(R"(
    ip link set lo up
    ip link add wire address 02:00:00:00:00:01 type veth peer name wire address 02:00:00:00:00:02 netns /proc/{}/fd/{}
    ip address add {}/24 dev wire; ip address add {}/64 dev wire; ip link set wire up
    for peer in {} {} {} {}; do ip neighbour add $peer lladdr 02:00:00:00:00:02 dev wire; done
    ip route add 224.0.0.0/4 dev wire)",
                    ::getpid(), outside.get(), kInside, kInside6, kOrigin, kOrigin6, kForbidden,
                    kForbidden6));
  shell(fmt::format(R"(
    ip link set lo up; ip link set wire up
    for address in {}/24 {}/64 {}/24 {}/64; do ip address add $address dev wire; done
    for peer in {} {}; do ip neighbour add $peer lladdr 02:00:00:00:00:01 dev wire; done)",
                    kOrigin, kOrigin6, kForbidden, kForbidden6, kInside, kInside6),
        outside.get());
  await_wire(inside, {kInside6});
  await_wire(outside, {kOrigin6, kForbidden6});
}

void Testbed::tear_down() {
  ::shutdown(janitor_.get(), SHUT_RDWR);
  ::waitpid(janitor_pid_, nullptr, 0);
}

Cgroup Testbed::make_cgroup() {
  return Cgroup::make(root_->path() / fmt::format("group{}", ++serial_));
}

fs::path Testbed::make_folder() {
  fs::path made = folder / fmt::format("folder{}", ++serial_);
  make_directory(made, 0777);
  return made;
}

fs::path Testbed::write(std::string_view content, std::string_view name) {
  fs::path file = make_folder() / name;
  replace_file(file, content, 0644);
  return file;
}

Descriptor Testbed::make_network() const {
  const InNamespace back(inside);
  return enter_new_network();
}

InNamespace::InNamespace(const Descriptor& network_namespace) : home_(own_network_namespace()) {
  check(::setns(network_namespace.get(), CLONE_NEWNET), "enter a network namespace");
}

InNamespace::~InNamespace() {
  ::setns(home_.get(), CLONE_NEWNET);
}

std::string policy_with(std::string_view spec, std::string_view name) {
  return fmt::format(
      "apiVersion: postern.dev/v1alpha1\nkind: EgressPolicy\nmetadata: {{name: {}}}\nspec: {{{}}}\n", name,
      spec);
}

}  // namespace postern::test
