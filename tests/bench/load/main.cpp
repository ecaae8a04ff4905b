// postern-load: the benchmark's client and origin.
#include <csignal>
#include <vector>

#include "common/error.hpp"
#include "tests/bench/load/roles.hpp"

int main(int argc, char** argv) {
  namespace load = postern::load;
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.empty() || (words[0] != "client" && words[0] != "origin"))
      throw postern::Error("usage: postern-load client|origin NAME=VALUE...");
    load::Options options;
    for (const std::string& word : words)
      options.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    words[0] == "client" ? load::run_client(options) : load::run_origin(options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "postern-load: %s\n", error.what());
    return 1;
  }
}
