// The state file: what a worker writes, what the agent reads, and what a kill or a lie does to it.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>

#include "common/error.hpp"
#include "tests/userspace-proxy/rig/record.hpp"
#include "userspace-proxy/base/recorder.hpp"

namespace postern {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr FlowEvent kAllowed{
    .layer = Layer::http, .verdict = Verdict::allow, .action = Action::inspect, .host = "a.test"};
constexpr FlowEvent kDenied{.layer = Layer::dns, .action = Action::resolve, .host = "denied.test"};

struct StateFileTest : testing::Test {
  StateReader::Drained drain(std::size_t most = SIZE_MAX) {
    return record.reader().drain(0, most, [](const FlowEvent&) {}, [] {});
  }

  rig::Record record;
  StateWriter writer{record.fd(), 0};
  StateMapping raw{record.fd()};
};

TEST_F(StateFileTest, KeepsEachFieldOfAWorkersEventAndCutsLongTexts) {
  const std::string path(5000, 'p');
  const FlowEvent sent{std::chrono::system_clock::now(),
                       Layer::http,
                       Verdict::allow,
                       Action::inspect,
                       Reason::origin_failed,
                       "rule",
                       "host",
                       Address::parse("::1"),
                       443,
                       "GET",
                       path,
                       502,
                       "a,b",
                       1,
                       2,
                       3,
                       4,
                       "comm",
                       "detail",
                       "model",
                       {5, 6, 7, 8}};
  ASSERT_TRUE(writer.append(sent));
  const auto fields = [](const FlowEvent& e) {
    return std::tuple(e.time, e.layer, e.verdict, e.action, e.reason, e.rule, e.host, e.address, e.port,
                      e.method, e.status, e.credentials, e.bytes_out, e.bytes_in, e.duration_ms, e.pid,
                      e.comm, e.detail, e.model, e.tokens.input, e.tokens.output, e.tokens.cache_read,
                      e.tokens.cache_write);
  };
  EXPECT_TRUE(fields(record.events().at(0)) == fields(sent));
  EXPECT_EQ(record.events()[0].path, path.substr(0, 1024));
}

TEST_F(StateFileTest, KeepsOrderRoundTheRing) {
  for (std::uint32_t number = 0; number < 30000; ++number) {
    FlowEvent event = kAllowed;
    event.pid = number;
    ASSERT_TRUE(writer.append(event));
    if (number % 1000 == 0) record.events();
  }
  ASSERT_EQ(record.events().size(), 30000);
  for (std::uint32_t number = 0; const FlowEvent& event : record.events()) {
    ASSERT_TRUE(event.pid == number++ && event.host == "a.test");
  }
}

TEST_F(StateFileTest, ACrashBeforeTheCommitRepeatsEvents) {
  for (int i = 0; i < 3; ++i) writer.append(kDenied);
  EXPECT_THROW(record.reader().drain(0, 2, [](const FlowEvent&) {}, [] { throw Error("crash"); }), Error);
  EXPECT_EQ(drain(2).events, 2);
  EXPECT_EQ(drain().events, 1);
}

TEST_F(StateFileTest, AllowedTrafficLeavesRoomForDenialsAndAllDropsAreCounted) {
  int urgings = 0;
  proxy::Recorder recorder(writer, [&](bool urgent) { urgings += urgent ? 1 : 0; });
  recorder.set_denials_per_second(100);
  for (int i = 0; i < 20000; ++i) recorder.record(kAllowed);
  for (int i = 0; i < 1000; ++i) recorder.record(kDenied);
  EXPECT_EQ(record.events(Layer::dns, Reason::none).size(), 1000);
  EXPECT_GT(record.reader().counters().events_dropped, 0);
  EXPECT_EQ(record.events().size() + record.reader().counters().events_dropped, 21000);
  EXPECT_GT(urgings, 0);
}

TEST_F(StateFileTest, DenialsAreLimitedToABurstAndThenARate) {
  proxy::Recorder recorder(writer, [](bool) {});
  recorder.set_denials_per_second(5);
  const auto start = proxy::Recorder::Clock::now();
  for (const auto& [seconds, total] : {std::pair{0, 50}, {2, 60}, {1000, 110}}) {
    for (int i = 0; i < 100; ++i) recorder.record(kDenied, start + std::chrono::seconds(seconds));
    EXPECT_EQ(record.events().size(), total);
  }
}

TEST_F(StateFileTest, AWorkerCannotSpeakForTheKernel) {
  for (const FlowEvent& forged : {FlowEvent{.layer = Layer::kernel, .action = Action::resolve},
                                  FlowEvent{.layer = Layer{9}, .action = Action::resolve},
                                  FlowEvent{.layer = Layer::dns, .action = Action::bind}}) {
    writer.append(forged);
    const auto drained = drain();
    EXPECT_TRUE(drained.damaged && drained.events == 0);
  }
  writer.append(kDenied);
  EXPECT_EQ(drain().events, 1);
}

TEST_F(StateFileTest, SkipsALaneWhosePositionsOrLengthsLie) {
  LaneControl& lane = raw.layout().lanes[0];
  for (const std::uint64_t shift : {std::uint64_t{1}, kLaneBytes, UINT64_MAX, UINT64_MAX / 2}) {
    writer.append(kDenied);
    lane.written += shift;
    EXPECT_TRUE(drain().damaged) << shift;
    EXPECT_FALSE(drain().damaged);
  }
  const std::uint64_t start = lane.written;
  writer.append(kDenied);
  const std::uint16_t huge = UINT16_MAX;
  ASSERT_TRUE(raw.write_ring(0, start + offsetof(EventRecord, text_lengths), &huge, sizeof huge));
  EXPECT_TRUE(drain().damaged);
}

TEST_F(StateFileTest, NamesOnlyWhatIsAHostNameWithinTheRanges) {
  const SyntheticRanges ranges;
  const auto name_of = [&](const char* address) {
    return record.reader().name_of(Address::parse(address).value(), ranges);
  };
  writer.add_name("a.test", false);
  writer.add_name("\x1b[2J", false);
  EXPECT_EQ(name_of("198.18.0.1"), "a.test");
  EXPECT_EQ(name_of("fd70:6f73:7465:726e::1"), "a.test");
  raw.layout().name_count = UINT32_MAX;
  raw.layout().names[2].length = 255;
  for (const char* address :
       {"198.18.0.0", "198.18.0.2", "198.18.0.3", "198.19.255.255", "10.0.0.1", "::1"}) {
    EXPECT_EQ(name_of(address), std::nullopt) << address;
  }
  EXPECT_EQ(record.reader().counters().names, kNameSlots);
}

TEST_F(StateFileTest, RefusesAnotherVersionOrSize) {
  ++raw.layout().header.version;
  EXPECT_THAT([&] { StateReader{record.fd()}; }, ThrowsMessage<Error>(HasSubstr("version")));
  const Descriptor cut = rig::make_state_file();
  ASSERT_EQ(::ftruncate(cut.get(), 4096), 0);
  EXPECT_THAT([&] { StateReader{cut.get()}; }, ThrowsMessage<Error>(HasSubstr("4096 bytes")));
}

TEST_F(StateFileTest, StaysWholeWhenItsWriterIsKilledAtAnyPoint) {
  for (int round = 0; round < 50; ++round) {
    const pid_t child = check(::fork(), "fork");
    while (child == 0) {
      if (writer.append(kDenied)) writer.add_name(fmt::format("n{}.test", writer.name_count()), true);
    }
    rig::await("an event", [&] { return writer.backlog() > 0; });
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    const auto check_event = [](const FlowEvent& event) { ASSERT_TRUE(event.host == kDenied.host); };
    ASSERT_FALSE(record.reader().drain(0, SIZE_MAX, check_event, [] {}).damaged);
  }
  for (std::uint32_t slot = 0; slot < writer.name_count(); ++slot) {
    ASSERT_EQ(writer.name_at(slot), fmt::format("n{}.test", slot));
  }
}

}  // namespace
}  // namespace postern
