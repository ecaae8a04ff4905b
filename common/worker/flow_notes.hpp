// The fixed phrases with which a worker says, in a record's detail, what a rule for that flow would need.
#pragma once

#include <string_view>

namespace postern {

// Logs hold these, so their wording must stay. A detail's parts are joined by "; ".
constexpr std::string_view kNotePlainHttp = "plain HTTP";  // on a port other than 80
constexpr std::string_view kNoteTls = "over TLS";          // on port 80
constexpr std::string_view kNoteGitFetch = "git fetch";
constexpr std::string_view kNoteGitPush = "git push";
constexpr std::string_view kNoteGraphql = "GraphQL";  // these two only where the request has no operations
constexpr std::string_view kNoteMcp = "MCP";
constexpr std::string_view kNoteWebSocket = "asked for a WebSocket";  // and did not get it
// Begins the detail of a connection whose requests learn mode could not read. The cause follows.
constexpr std::string_view kNoteUnread = "not inspected: ";

}  // namespace postern
