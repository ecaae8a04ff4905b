// Says for the record what a request's method, path and port leave open, so that a rule can be suggested.
#pragma once

#include <array>

#include "common/policy/requests/git.hpp"
#include "common/worker/flow_notes.hpp"
#include "userspace-proxy/base/destination.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

// Those that do not apply are empty.
inline std::array<std::string_view, 3> request_notes(const Destination& destination, const Head& request,
                                                     LfsOperation operation, std::uint16_t status) {
  std::array<std::string_view, 3> notes;
  const bool plain = destination.protocol == Protocol::http;
  if (plain != (destination.dialled.port == 80)) notes[0] = plain ? kNotePlainHttp : kNoteTls;
  if (const auto git = read_git_request(request.method, request.path, request.query, operation))
    notes[1] = git->by_fetch ? kNoteGitFetch : kNoteGitPush;
  if (status != 101 && equal_ignoring_case(request.upgrade, "websocket")) notes[2] = kNoteWebSocket;
  return notes;
}

}  // namespace postern::proxy
