#include "sdk/neutralize/git_logins.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

namespace postern::neutral {
namespace {

class LoginFinder {
 public:
  // `ends` are the characters that end a URL. The second form of a login has a slash in its password.
  explicit LoginFinder(std::string_view ends)
      : url_(fmt::format(R"((?i)([a-z+]{{1,20}})://([^/{0}]*|[^/:@\[{0}]*:\d*[^\d/{0}][^@{0}]*)@)", ends),
             RE2::Latin1) {}

  bool drop(std::string& text) const {
    static const RE2 kSsh("(?i)ssh", RE2::Latin1);
    std::string kept;
    std::size_t copied = 0;
    re2::StringPiece rest(text);
    for (re2::StringPiece scheme, found; RE2::FindAndConsume(&rest, url_, &scheme, &found);) {
      const std::string_view login(found.data(), found.size());
      kept.append(text, copied, static_cast<std::size_t>(login.data() - text.data()) - copied);
      if (RE2::PartialMatch(scheme, kSsh)) kept.append(login.substr(0, login.find(':'))).push_back('@');
      copied = text.size() - rest.size();
    }
    if (kept.size() == copied) return false;
    text = kept.append(text, copied);
    return true;
  }

 private:
  RE2 url_;
};

}  // namespace

bool drop_logins_in_text(std::string& text) {
  static const LoginFinder kFinder(R"(\s)");
  return kFinder.drop(text);
}

bool drop_login(std::string& url) {
  static const LoginFinder kFinder(R"(\n)");
  static const RE2 kQuery(R"((?is)^(https?://[^?]*)\?.*)", RE2::Latin1);
  const bool had_login = kFinder.drop(url);
  return RE2::Replace(&url, kQuery, R"(\1)") || had_login;
}

}  // namespace postern::neutral
