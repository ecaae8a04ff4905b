// A confined worker in a process of its own, and a plain origin.
#pragma once

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "common/confinement/confinement.hpp"
#include "tests/userspace-proxy/confinement/child.hpp"
#include "tests/userspace-proxy/rig/bench.hpp"
#include "userspace-proxy/base/state_writer.hpp"
#include "userspace-proxy/tls/warm_up.hpp"

namespace postern::rig {

inline long status_kib(const std::string& process, const std::string& field) {
  const std::string status = read_text("/proc/" + process + "/status");
  return std::stol(status.substr(status.find(field) + field.size()));
}

struct ConfinedWorkerTest : testing::Test, Bench {
  // The worker may use `memory_mib` beyond what it inherits from the test.
  void start(std::uint32_t memory_mib, rlim_t descriptors = 1024) {
    proxy::Listeners listeners = prepare_worker();
    worker.emplace([&] {
      const SyscallFilter filter;
      const proxy::OriginLookup origins = lookup();
      StateWriter state(record.fd(), 0);
      const rlimit limit{descriptors, descriptors};
      ::setrlimit(RLIMIT_NOFILE, &limit);
      const long inherited_mib = status_kib("self", "VmData:") / 1024;
      proxy::warm_up_tls();
      enter_empty_root();
      confine(inherited_mib + memory_mib, filter);
      proxy::EventLoop loop;
      const proxy::Worker served(loop, kSandbox, std::move(listeners), state, roots, origins);
      loop.run();
      return 0;
    });
  }

  void expect_service() { expect_service(origin); }

  void expect_service(Origin& at) {
    Wire client = dial("a.test", at.port());
    client.send(request_for("a.test", at.port()));
    Wire server = at.accept();
    server.read_head();
    server.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
    EXPECT_EQ(client.read_message().body, "ok");
  }

  Origin origin;
  const std::uint16_t port = origin.port();
  std::optional<Child> worker;
};

}  // namespace postern::rig
