// Takes the logins out of URLs. A token can stand as the user's name, so that goes too, except under SSH.
#pragma once

#include <string>

namespace postern::neutral {

// For a log or the like, in which a blank ends a URL. Returns whether there was a login.
bool drop_logins_in_text(std::string& text);
// For a value that is one URL or path. It also drops an HTTP URL's query, where some servers take a token.
bool drop_login(std::string& url);

}  // namespace postern::neutral
