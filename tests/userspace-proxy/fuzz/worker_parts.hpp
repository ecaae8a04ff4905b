// The state file, recorder and settings that the fuzzers of the worker's inner parts need.
#pragma once

#include <sys/mman.h>

#include <cassert>

#include "common/descriptor.hpp"
#include "userspace-proxy/base/recorder.hpp"
#include "userspace-proxy/settings/settings.hpp"

namespace postern::proxy {

struct WorkerParts {
  explicit WorkerParts(const Configuration& configuration)
      : settings(std::make_unique<Settings>(configuration)) {
    recorder.set_denials_per_second(1000000);
  }

  static Descriptor formatted_file() {
    Descriptor file(::memfd_create("state", 0));
    format_state_file(file.get());
    return file;
  }

  // Whatever the input was, the agent must be able to read its events.
  std::size_t drain(const std::function<void(const FlowEvent&)>& sink) const {
    const auto drained = StateReader(file.get()).drain(0, SIZE_MAX, sink, [] {});
    assert(!drained.damaged);
    return drained.events;
  }

  Descriptor file = formatted_file();
  StateWriter state{file.get(), 0};
  Recorder recorder{state, [](bool) {}};
  LiveSettings settings;
};

}  // namespace postern::proxy
