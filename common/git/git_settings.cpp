#include "common/git/git_settings.hpp"

#include <algorithm>

namespace postern::neutral {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  return (' ' + std::string(words) + ' ').find(' ' + std::string(word) + ' ') != std::string::npos;
}

bool is_anything(std::string_view /*value*/) {
  return true;
}

bool is_no_option(std::string_view value) {
  return !value.starts_with('-');
}

bool is_one_word(std::string_view value) {
  return is_no_option(value) && value.find_first_of("!:/ ") == value.npos;
}

// "NAME::address" and an unknown "NAME://address" both run the program git-remote-NAME.
bool is_plain_url(std::string_view url) {
  if (!is_no_option(url)) return false;
  for (const std::string_view option : {"://-", "@-", "[-"}) {
    if (url.find(option) != url.npos) return false;
  }
  const std::size_t end = url.find_first_of(":/@[");
  if (end == url.npos) return true;
  if (url.substr(end).starts_with("::")) return false;
  if (!url.substr(end).starts_with("://")) return true;
  return is_one_word(url.substr(0, end)) &&
         is_among(url.substr(0, end), "https http ssh git file git+ssh ssh+git");
}

struct Allowance {
  std::string_view section;  // with ".*" if it has subsections
  std::string_view keys;     // empty for all
  bool (*accepts)(std::string_view value);
};

constexpr Allowance kAllowances[] = {
    {"core",
     "repositoryformatversion bare filemode symlinks ignorecase precomposeunicode logallrefupdates autocrlf "
     "eol safecrlf sparsecheckout sparsecheckoutcone sharedrepository longpaths quotepath abbrev "
     "compression untrackedcache splitindex commitgraph multipackindex whitespace trustctime checkstat",
     is_anything},
    // Git must see even one that it does not know, in order to refuse the repository.
    {"extensions", "", is_one_word},
    {"remote.*", "url pushurl", is_plain_url},
    {"remote.*", "fetch push mirror prune prunetags promisor partialclonefilter skipdefaultupdate",
     is_no_option},
    {"remote.*", "tagopt", is_anything},
    {"remote", "pushdefault", is_plain_url},
    {"branch.*", "remote pushremote", is_plain_url},
    {"branch.*", "merge rebase", is_no_option},
    {"branch.*", "description", is_anything},
    {"branch", "autosetupmerge autosetuprebase", is_one_word},
    {"submodule.*", "url", is_plain_url},
    {"submodule.*", "update active ignore shallow", is_one_word},
    {"submodule.*", "branch", is_no_option},
    {"submodule", "active", is_no_option},
    {"user", "name email", is_anything},
    {"init", "defaultbranch", is_no_option},
    {"index", "sparse version", is_one_word},
    {"fetch", "prune prunetags", is_one_word},
    {"pull", "rebase ff", is_one_word},
    {"push", "default autosetupremote", is_one_word},
    {"gc", "auto", is_one_word},
    {"color", "ui", is_one_word},
    {"lfs", "repositoryformatversion", is_one_word},
};

// Git cuts a name short at a NUL, which makes another setting of it.
bool has_control_byte(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char byte) { return byte < ' '; });
}

}  // namespace

bool is_harmless(const GitSetting& setting) {
  const std::string value = setting.value.value_or("");
  if (has_control_byte(setting.name()) || (setting.key != "description" && has_control_byte(value)))
    return false;
  // A remote with no URL has its name for one.
  if (setting.section == "remote" && !is_plain_url(setting.subsection.value_or(""))) return false;
  const std::string section = setting.section + (setting.subsection ? ".*" : "");
  return std::ranges::any_of(kAllowances, [&](const Allowance& allowance) {
    return allowance.section == section &&
           (allowance.keys.empty() || is_among(setting.key, allowance.keys)) && allowance.accepts(value);
  });
}

}  // namespace postern::neutral
