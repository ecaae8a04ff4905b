// What the core refuses to a manager that has been taken over. Each refusal has a request that succeeds.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "agent/core/daemon/hand_over.hpp"
#include "agent/core/daemon/places.hpp"
#include "agent/manager/credentials/issuer.hpp"
#include "agent/manager/link/local_core.hpp"
#include "common/privileges/privileges.hpp"
#include "tests/agent/e2e/fake_datapath.hpp"
#include "tests/support/agent.hpp"

namespace postern::test {
namespace {

using testing::HasSubstr;

class CoreRequests : public testing::Test {
 protected:
  CoreRequests() {
    settings.issuer_keys = key_patterns_of(
        {.provider = R"({"kind": "litellm", "adminSecret": "k*/${namespace}.key"})", .folder = folder});
    settings.kubernetes = {.kubelet_directory = folder / "kubelet", .cgroup_root = pods.path()};
    restart();
  }

  void TearDown() override {
    link.reset();
    dismantle_node(settings);
  }

  void restart() {
    link.emplace(loop, settings, [this](auto&&...) { return std::make_unique<FakeDatapath>(kernel); });
    link->ask<&core::Kernel::open>();
  }

  template <auto kMethod>
  std::string refusal(const auto&... arguments) {
    return refusal_of([&] { link->ask<kMethod>(arguments...); });
  }

  std::string refusal_to_hold(const Cgroup& named) {
    return refusal<&core::Kernel::hold>(named.id(), named.path(), std::nullopt);
  }

  std::string refusal_to_read(const Cgroup& sandbox, const fs::path& file) {
    return refusal<&core::Files::read_secret>(sandbox.id(), SecretFile{file});
  }

  core::Permits& permits() { return link->core().part<core::Permits>(); }

  fs::path write_private(const fs::path& name) const {
    fs::create_directories((folder / name).parent_path());
    replace_file(folder / name, "a-secret-of-the-test", 0600);
    return folder / name;
  }

  const fs::path folder = bed().make_folder();
  const Cgroup cgroup = bed().make_cgroup();
  const Cgroup pods = bed().make_cgroup();
  CoreSettings settings{.state_directory = folder / "state",
                        .pin_directory = folder / "state/bpf",
                        .worker_cgroup = bed().make_cgroup().path(),
                        .audit = folder / "audit.jsonl",
                        .audit_keep = 1};
  FakeKernel kernel;
  EventLoop loop;
  std::optional<LocalCore> link;
};

TEST_F(CoreRequests, OnlyACgroupThatRootIsNamingOrAPodsCanBeHeld) {
  EXPECT_THAT(refusal_to_hold(cgroup), HasSubstr("root has not named"));
  permits().withdraw(permits().grant(cgroup.path(), {}));
  EXPECT_THAT(refusal_to_hold(cgroup), HasSubstr("root has not named"));
  permits().grant(cgroup.path(), {});
  EXPECT_THAT(refusal<&core::Kernel::hold>(pods.id(), cgroup.path(), std::nullopt), HasSubstr("made anew"));
  EXPECT_EQ(refusal_to_hold(cgroup), "");

  const Cgroup quality = Cgroup::make(pods.path() / "burstable");
  const Cgroup pod = Cgroup::make(quality.path() / "pod1-a");
  for (const fs::path& other : {pods.path(), quality.path(), pod.path() / "pod2-b", cgroup.path() / "pod1-a"})
    EXPECT_THAT(refusal_to_hold(Cgroup::make(other)), HasSubstr("root has not named")) << other;
  EXPECT_EQ(refusal_to_hold(pod), "");
}

TEST_F(CoreRequests, ACgroupThatIsEnforcedAlreadyIsHeldOnlyByItsOwnPath) {
  permits().grant(cgroup.path(), {});
  ASSERT_EQ(refusal_to_hold(cgroup), "");
  link->ask<&core::Kernel::ensure>(cgroup.id());
  restart();
  fs::create_directory_symlink(cgroup.path(), folder / "link");
  EXPECT_THAT(refusal<&core::Kernel::hold>(cgroup.id(), folder / "link", std::nullopt),
              HasSubstr("not the cgroup's own path"));
  EXPECT_EQ(refusal_to_hold(cgroup), "");
}

// Or else a mount over the hierarchy would make every sandbox look ended, and lift its enforcement.
TEST_F(CoreRequests, ASandboxIsFoundWhereverItsPathLeads) {
  const auto is_found = [&] {
    return link->ask<&core::Workloads::find_again>(cgroup.id(), folder / "none").has_value();
  };
  EXPECT_FALSE(is_found());
  permits().grant(cgroup.path(), {});
  ASSERT_EQ(refusal_to_hold(cgroup), "");
  EXPECT_TRUE(is_found());
  Cgroup::destroy(cgroup.path());
  EXPECT_FALSE(is_found());
}

TEST_F(CoreRequests, APermitThatIsKeptOutlivesTheAgentButNotTheSandbox) {
  const fs::path kept = write_private("kept");
  const fs::path dropped = write_private("dropped");
  const fs::path never_named = write_private("never-named");
  const Cgroup neighbour = Cgroup::make(pods.path() / "pod1-a");
  const std::uint64_t grant = permits().grant(cgroup.path(), {kept, dropped});
  ASSERT_EQ(refusal_to_hold(cgroup), "");
  EXPECT_EQ(refusal_to_read(cgroup, dropped), "");
  link->ask<&core::Kernel::keep_permits>(cgroup.id(), std::vector{kept, never_named});
  permits().withdraw(grant);

  restart();
  ASSERT_EQ(refusal_to_hold(cgroup) + refusal_to_hold(neighbour), "");
  EXPECT_EQ(refusal_to_read(cgroup, kept), "");
  for (const fs::path& file : {dropped, never_named, kept / "../never-named"}) {
    EXPECT_THAT(refusal_to_read(cgroup, file), HasSubstr("root has not named")) << file;
    EXPECT_THAT(refusal<&core::Files::admit_secret>(cgroup.id(), SecretFile{file}),
                HasSubstr("root has not named"));
  }
  EXPECT_THAT(refusal_to_read(neighbour, kept), HasSubstr("root has not named"));

  link->ask<&core::Kernel::release>(cgroup.id());
  EXPECT_THAT(refusal_to_hold(cgroup), HasSubstr("root has not named"));
}

TEST_F(CoreRequests, OnlyANetworkNamespaceThatRootHasNamedIsOpened) {
  const fs::path named = "/proc/self/ns/net";
  permits().grant(cgroup.path(), {});
  ASSERT_EQ(refusal_to_hold(cgroup), "");
  EXPECT_THAT(refusal<&core::Workloads::open_namespace>(cgroup.id(), named), HasSubstr("root has not named"));
  permits().grant(std::nullopt, {named});
  EXPECT_EQ(refusal<&core::Workloads::open_namespace>(cgroup.id(), named), "");
}

TEST_F(CoreRequests, OnlyAnIssuersKeyIsRead) {
  EXPECT_EQ(link->ask<&core::Files::read_issuer_key>(write_private("k*/team-1.key")).reveal(),
            "a-secret-of-the-test");
  for (const char* name : {"keys/team-1.key", "k*/team-1.pem", "k*/a/b.key", "k*/../team-1.key", "k*/.key"})
    EXPECT_THAT(refusal<&core::Files::read_issuer_key>(write_private(name)), HasSubstr("no issuer")) << name;
  const std::string with_nul = write_private("k*/c").native() + '\0' + ".key";
  EXPECT_THAT(refusal<&core::Files::read_issuer_key>(with_nul), HasSubstr("NUL"));
}

TEST_F(CoreRequests, TheKeyOfARemovedIssuerIsReadOnlyWhileLeasesAreLeft) {
  const std::vector<std::string> earlier = core::hand_over_state(settings);
  EXPECT_EQ(earlier, settings.issuer_keys);
  settings.issuer_keys.clear();
  const fs::path lease = write_private("state/private/leases/postern-1/lease.json");
  replace_file(lease, R"({"order": {"keyFiles": {"adminSecret": "/named/by/the/manager"}}})", 0600);
  ASSERT_EQ(::chown(lease.c_str(), kManagerUser, kManagerUser), 0);
  EXPECT_EQ(core::hand_over_state(settings), earlier);
  remove_tree(lease.parent_path());
  EXPECT_THAT(core::hand_over_state(settings), testing::IsEmpty());
}

TEST_F(CoreRequests, NoNameLeadsOutOfItsFolder) {
  const fs::path outside = write_private("state/outside/file");
  for (const std::string& name :
       {std::string("../outside"), std::string(".."), std::string(), outside.native()}) {
    EXPECT_THAT(refusal<&core::Files::write_trust>(name, TrustFiles()), HasSubstr("cannot name a sandbox"));
    EXPECT_THAT(refusal<&core::Files::remove_trust>(name), HasSubstr("cannot name a sandbox"));
    EXPECT_THAT(refusal<&RunFolder::save>(name + "/a.dsse.json", ""),
                HasSubstr("not the name of a run record"));
    EXPECT_THAT(refusal<&core::Volumes::remove>(kubernetes::VolumeId{name, "v"}),
                HasSubstr("not the name of"));
    EXPECT_THAT(refusal<&core::Volumes::remove>(kubernetes::VolumeId{"1-a", name}),
                HasSubstr("not the name of"));
  }
  EXPECT_TRUE(fs::exists(outside));
  link->ask<&core::Files::write_trust>("job", TrustFiles{"the CA"});
  EXPECT_EQ(read_file(folder / "state/trust/job/ca.pem"), "the CA");
  link->ask<&RunFolder::save>("a.dsse.json", "the record");
  EXPECT_EQ(read_file(folder / "audit.jsonl.runs/a.dsse.json"), "the record");
}

TEST_F(CoreRequests, AnotherDriversVolumeIsNeitherReadNorWritten) {
  for (const std::string driver : {"disks.example", "postern.dev"}) {
    const kubernetes::VolumeId volume{"1-a", driver};
    const fs::path status =
        write_private("kubelet/pods/1-a/volumes/kubernetes.io~csi/" + driver + "/mount/status.json");
    replace_file(status.parent_path() / "../vol_data.json", R"({"driverName": ")" + driver + "\"}", 0600);
    const bool is_ours = driver == "postern.dev";
    EXPECT_EQ(link->ask<&core::Volumes::read_status>(volume, false).has_value(), is_ours);
    EXPECT_EQ(refusal<&core::Volumes::write_status>(volume, false, "new").empty(), is_ours);
    EXPECT_EQ(refusal<&core::Volumes::write_trust>(volume, false, TrustFiles()).empty(), is_ours);
    EXPECT_EQ(read_file(status) == "new", is_ours);
  }
}

TEST_F(CoreRequests, AVolumesStatusIsReadThroughNoLinkAndFromNoPipe) {
  const fs::path status = write_private("kubelet/pods/1-a/volumes/kubernetes.io~csi/v/mount/status.json");
  const auto read = [&] {
    return link->ask<&core::Volumes::read_status>(kubernetes::VolumeId{"1-a", "v"}, false);
  };
  EXPECT_EQ(read(), "a-secret-of-the-test");
  fs::rename(status, folder / "elsewhere");
  fs::create_symlink(folder / "elsewhere", status);
  EXPECT_EQ(read(), std::nullopt);
  fs::remove(status);
  check(::mkfifo(status.c_str(), 0600), "make a pipe");
  EXPECT_EQ(read(), std::nullopt);
}

TEST_F(CoreRequests, OnlyALogThatIsAFileIsRenamed) {
  EXPECT_EQ(refusal<&LogFile::rotate>(), "");
  EXPECT_TRUE(fs::exists(folder / "audit.jsonl.1"));
  check(::mkfifo(settings.audit.c_str(), 0600), "make a pipe");
  const Descriptor reader = open_file(settings.audit, O_RDONLY | O_NONBLOCK);
  restart();
  EXPECT_FALSE(is_readable(reader.get())) << "its reader has seen an end";
  EXPECT_THAT(refusal<&LogFile::rotate>(), HasSubstr("not one that is rotated"));
  EXPECT_THAT(refusal<&RunFolder::save>("a.dsse.json", ""), HasSubstr("there is no log"));
}

TEST_F(CoreRequests, OnlyItsOwnHelpersAreKilled) {
  const Process stranger({{"sleep", "600"}});
  link->ask<&core::Helpers::end>(stranger.pid());
  EXPECT_THAT(refusal<&core::Helpers::kill_minter>(stranger.pid()),
              HasSubstr("not one of this agent's minters"));
  EXPECT_THAT(refusal<&core::Helpers::kill_earlier_minter>(""), HasSubstr("not the name of a lease"));
  EXPECT_TRUE(is_alive(stranger.pid()));
  const core::Helper compiler = link->ask<&core::Helpers::start_compiler>();
  EXPECT_TRUE(is_alive(compiler.pid));
  link->ask<&core::Helpers::end>(compiler.pid);
  EXPECT_FALSE(is_alive(compiler.pid));
}

TEST_F(CoreRequests, EachPeerHasItsOwnRows) {
  EXPECT_THAT(refusal<&core::Permits::grant>(cgroup.path(), std::vector<fs::path>()),
              HasSubstr("may not send"));
  const auto answer = [&](std::uint32_t place, const auto&... arguments) {
    core::WireWriter writer;
    writer.put(std::uint64_t{1}), writer.put(place), (writer.put(arguments), ...);
    MessageType type{};
    link->core().answer(core::Peer::control, writer.finish(MessageType::request),
                        [&](const Message& reply) { type = reply.type; });
    return type;
  };
  EXPECT_EQ(answer(core::kPlaceOf<&core::Permits::withdraw>, std::uint64_t{1}), MessageType::done);
  EXPECT_EQ(answer(core::kPlaceOf<&core::Permits::withdraw>, std::uint64_t{1}, true), MessageType::failed);
  EXPECT_EQ(answer(core::kPlaceOf<&core::Permits::withdraw>, true), MessageType::failed);
  EXPECT_EQ(answer(core::kPlaceOf<&core::Files::public_roots>), MessageType::failed);
  EXPECT_EQ(answer(UINT32_MAX), MessageType::failed);
  EXPECT_EQ(refusal<&core::Files::public_roots>(), "");
}

}  // namespace
}  // namespace postern::test
