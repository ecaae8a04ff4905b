// An interactive shell on a terminal, and the person at it.
#pragma once

#include <fcntl.h>

#include "tests/run/e2e/run.hpp"

namespace postern::test {

class Session {
 public:
  // $RUN is `postern run`, with these flags.
  explicit Session(std::string_view flags = "") : master_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
    ::unlockpt(master_.get());
    const Descriptor terminal = open_file(::ptsname(master_.get()), O_RDWR);
    const std::string run = fmt::format("RUN={} run --policy {} {} --", bed().postern.native(),
                                        bed().write(policy_with("")).native(), flags);
    shell_.emplace(Command{.words = {"bash", "--norc", "-i"},
                           .environment = {run, "TERM=dumb", "HISTFILE="},
                           .terminal = terminal.get()});
  }

  // What is awaited must not be in what is typed, which the terminal echoes. Returns what came before it.
  std::string type(const std::string& keys, const std::string& awaited) {
    write_all(master_.get(), keys);
    while (screen_.find(awaited) == std::string::npos) {
      if (!is_readable(master_.get(), 60'000)) throw Error("no \"{}\" on the screen: {}", awaited, screen_);
      std::array<char, 4096> buffer{};
      screen_.append(buffer.data(),
                     check(::read(master_.get(), buffer.data(), buffer.size()), "read the terminal"));
    }
    std::string before = screen_.substr(0, screen_.find(awaited));
    screen_.erase(0, before.size() + awaited.size());
    return before;
  }

 private:
  Descriptor master_;
  std::optional<Process> shell_;
  std::string screen_;
};

}  // namespace postern::test
