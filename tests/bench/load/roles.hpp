// The two roles of postern-load. Each takes commands on standard input, and answers with a line of JSON.
#pragma once

#include <map>
#include <string>

#include "tests/bench/load/http.hpp"

namespace postern::load {

struct Options {
  std::map<std::string, std::string> values;

  std::string text(const std::string& name) const { return values.contains(name) ? values.at(name) : ""; }
  std::uint64_t number(const std::string& name, std::uint64_t otherwise = 0) const {
    return values.contains(name) ? number_in(values.at(name)) : otherwise;
  }
};

// Options: address, certificate (PEM, with its key), key (wanted in each request), http2.
// Commands: `counts`; and `emit PATH COUNT MICROSECONDS`, which sends events in turn to the streams at PATH.
void run_origin(const Options& options);

// Options: host, address (else the host's), port, ca (else in the clear), key, path, reply and upload
// (bytes), type and start (the upload's, and a file with its first bytes), connections, streams (on each,
// which means HTTP/2), fresh (a connection for each request), resume, pause (microseconds after each reply),
// and warm (any PEM file, to set OpenSSL up with). Commands: `requests MILLISECONDS`, at least one on each
// connection; `streams`, which opens them; and `events COUNT`, which waits for so many. Any wrong reply ends
// the program.
void run_client(const Options& options);

}  // namespace postern::load
