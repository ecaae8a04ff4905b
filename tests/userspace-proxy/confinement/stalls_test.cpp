// A worker with the default limits holds 2,000 streams whose ends both send and never read.
// This program's allocator for OpenSSL serves one thread, so the test plays both ends by turns.
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <filesystem>

#include "tests/userspace-proxy/confinement/confined_scene.hpp"
#include "tests/userspace-proxy/rig/http2.hpp"
#include "userspace-proxy/process/memory_reserve.hpp"

namespace postern::rig {
namespace {

// The first streams move this much each way before they stall, and so take all the buffers that they can.
constexpr std::size_t kBusy = 40;
constexpr std::size_t kBusyBytes = 3 << 19;
constexpr std::size_t kPerConnection = 100;
const std::string kEndless = "Content-Length: 1000000000\r\n";

// What the kernel holds in the process's sockets and pipes, and 4 KiB for each descriptor's own structures.
std::size_t kernel_bytes(pid_t pid) {
  const Descriptor process(static_cast<int>(check(::syscall(SYS_pidfd_open, pid, 0), "open the worker")));
  std::size_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    const Descriptor copy(static_cast<int>(
        check(::syscall(SYS_pidfd_getfd, process.get(), std::stoi(entry.path().filename()), 0), "copy")));
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    int piped = 0;
    if (::getsockopt(copy.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) != 0 &&
        (::fcntl(copy.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) {
      ::ioctl(copy.get(), FIONREAD, &piped);
    }
    total += memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED] + memory[SK_MEMINFO_FWD_ALLOC] +
             piped + 4096;
  }
  return total;
}

struct StallsTest : ConfinedWorkerTest {
  void serve(EgressRule rule) {
    rlimit files{};
    ::getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
    // The worker inherits what earlier tests have left.
    proxy::return_free_memory();
    start(configuration.limits.memory_mib / 4 * 3, files.rlim_max);
    allow({std::move(rule), rule_for("a.test", port, Protocol::http)});
  }

  // The test's own sockets would otherwise hold gigabytes.
  void use_small_buffers(const Origin& at) {
    client_receive_buffer = 8192;
    ::setsockopt(at.listener(), SOL_SOCKET, SO_RCVBUF, &client_receive_buffer, sizeof client_receive_buffer);
  }

  void pass(Wire& from, Wire& to) {
    constexpr std::size_t kStep = 128 << 10;
    for (std::size_t at = 0; at < bulk.size(); at += kStep) {
      const std::string_view part = std::string_view(bulk).substr(at, kStep);
      from.send(part);
      ASSERT_TRUE(to.read(part.size()) == part);
    }
  }

  void pass(Http2Peer& from, Http2Peer& to, std::uint32_t stream) {
    for (std::string_view rest = bulk; !rest.empty();) {
      from.sync();
      const std::string_view part = rest.substr(0, from.window(stream));
      from.send_body(stream, part);
      ASSERT_TRUE(to.await_body(stream, part.size()) == part);
      rest.remove_prefix(part.size());
    }
  }

  void keep(Wire wire) {
    const int size = 16384;
    ::setsockopt(wire.fd(), SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
    ::fcntl(wire.fd(), F_SETFL, O_NONBLOCK);
    wires.push_back(std::move(wire));
  }

  // `open` returns the two ends of a new stream.
  void open_connections(const Origin& at, const std::function<std::pair<Wire, Wire>()>& open) {
    for (std::size_t opened = 0; opened < streams; ++opened) {
      if (opened == 2 * kBusy) use_small_buffers(at);
      auto [client, server] = open();
      if (opened < kBusy) pass(server, client), pass(client, server);
      keep(std::move(client));
      keep(std::move(server));
      // Before they have been idle for long enough to lose their buffers.
      if (opened < kBusy) push();
    }
  }

  // Sends all that is taken. False if that is nothing.
  bool push() {
    const std::string_view block = std::string_view(bulk).substr(0, 16384);
    bool moved = false;
    for (const Wire& wire : wires) {
      while ((wire.tls() ? SSL_write(wire.tls(), block.data(), static_cast<int>(block.size()))
                         : ::send(wire.fd(), block.data(), block.size(), MSG_NOSIGNAL)) > 0) {
        moved = true;
      }
    }
    for (Http2Peer& peer : peers) {
      peer.sync();
      for (std::uint32_t stream = 1; stream < 2 * kPerConnection; stream += 2) {
        for (; peer.window(stream) > 0; moved = true)
          peer.send_body(stream, block.substr(0, peer.window(stream)));
      }
    }
    return moved;
  }

  void expect_all_are_held() {
    for (int quiet = 0; quiet < 5;) {
      ask("a.test");  // the worker has had a turn
      quiet = push() ? 0 : quiet + 1;
    }
    // The control: each stream has carried bytes both ways.
    const auto counters = record.reader().counters();
    EXPECT_GT(std::min(counters.bytes_in, counters.bytes_out), streams * 16384);

    const std::size_t heap = status_kib(std::to_string(worker->pid()), "RssAnon:") / 1024;
    const std::size_t kernel = kernel_bytes(worker->pid()) >> 20;
    fmt::print("{} streams hold {} MiB of heap, and {} MiB in the kernel\n", streams, heap, kernel);
    EXPECT_LT(heap + kernel, configuration.limits.memory_mib);
    // No stream has ended.
    for (const FlowEvent& event : record.events())
      ASSERT_EQ(event.layer, Layer::dns) << reason_name(event.reason);
    expect_service();
  }

  const std::string bulk = pattern(kBusyBytes);
  std::size_t streams = 2000;
  std::vector<Wire> wires;
  std::vector<Http2Peer> peers;
  Origin plain;
  Origin secure{make_server(origin_authority, "b.test")};
};

TEST_F(StallsTest, PassedConnections) {
  serve(rule_for("b.test", plain.port()));
  const std::string hello = client_hello("b.test");
  open_connections(plain, [&] {
    Wire client = dial("b.test", plain.port());
    client.send(hello);
    Wire server = plain.accept();
    server.read(hello.size());
    return std::pair(std::move(client), std::move(server));
  });
  expect_all_are_held();
}

TEST_F(StallsTest, InspectedRequestsOverHttp1) {
  // A quarter of both, since each stream costs two handshakes.
  streams /= 4;
  configuration.limits.memory_mib /= 4;
  serve(injecting("b.test", secure.port()));
  open_connections(secure, [&] {
    Wire client = dial_tls("b.test", secure.port());
    client.send(request_for("b.test", secure.port(), "PUT /", kEndless));
    Wire server = secure.accept();
    server.read_head();
    server.send("HTTP/1.1 200 OK\r\n" + kEndless + "\r\n");
    client.read_head();
    return std::pair(std::move(client), std::move(server));
  });
  expect_all_are_held();
}

TEST_F(StallsTest, UpgradedConnections) {
  EgressRule rule = rule_for("b.test", plain.port(), Protocol::http);
  rule.upgrade = {"raw"};
  serve(rule);
  const std::string upgrade = "Connection: Upgrade\r\nUpgrade: raw\r\n";
  open_connections(plain, [&] {
    Wire client = dial("b.test", plain.port());
    client.send(request_for("b.test", plain.port(), "GET /", upgrade));
    Wire server = plain.accept();
    server.read_head();
    server.send("HTTP/1.1 101 Switching Protocols\r\n" + upgrade + "\r\n");
    client.read_head();
    return std::pair(std::move(client), std::move(server));
  });
  expect_all_are_held();
}

TEST_F(StallsTest, Http2Streams) {
  serve(injecting("b.test", secure.port()));
  offer_http2(secure);
  const Headers request{{":method", "PUT"},
                        {":scheme", "https"},
                        {":authority", fmt::format("b.test:{}", secure.port())},
                        {":path", "/"}};
  for (std::size_t opened = 0; opened < streams; opened += kPerConnection) {
    Wire wire = dial("b.test", secure.port());
    wire.connect_tls("b.test", sandbox_authority.certificate, kAlpnHttp2);
    Http2Peer client(std::move(wire), Http2Peer::Role::client);
    for (std::uint32_t stream = 1; stream < 2 * kPerConnection; stream += 2)
      client.send_head(stream, request);
    Http2Peer server(secure.accept(), Http2Peer::Role::origin, kPerConnection);
    for (std::size_t place = 0; place < kPerConnection; ++place)
      server.send_head(server.await_request(), {{":status", "200"}});
    for (std::uint32_t stream = 1; opened == 0 && stream < 2 * kBusy; stream += 2)
      pass(server, client, stream), pass(client, server, stream);
    peers.push_back(std::move(client));
    peers.push_back(std::move(server));
  }
  expect_all_are_held();
  // A stream goes on once it is read again.
  Http2Peer& server = peers.back();
  server.send_head(1, {{"sum", "1"}}, true);
  EXPECT_EQ(peers.end()[-2].await_end(1).field("sum"), "1");
}

}  // namespace
}  // namespace postern::rig
