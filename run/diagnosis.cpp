#include "run/diagnosis.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "run/caller.hpp"

namespace postern {
namespace {

// Where the caller's own shell might have found it.
std::vector<fs::path> likely_folders(const User& user, std::string_view search_path) {
  std::vector<fs::path> folders;
  const Environment& callers = caller_account().environment;
  for (const std::string_view path :
       {search_path, std::string_view(callers.contains("PATH") ? callers.at("PATH").c_str() : "")}) {
    for (const std::string_view folder : split(path, ":")) folders.emplace_back(folder);
  }
  for (const char* folder : {".local/bin", "bin", ".cargo/bin", "go/bin", ".npm-global/bin", ".bun/bin",
                             ".deno/bin", ".volta/bin", ".pyenv/shims", ".asdf/shims", ".claude/local"}) {
    folders.push_back(user.home / folder);
  }
  const fs::path node_versions = user.home / ".nvm/versions/node";
  for (const std::string& version : list_directory(node_versions))
    folders.push_back(node_versions / version / "bin");
  return folders;
}

fs::path interpreter_of(const fs::path& script) {
  std::error_code ignored;
  const std::vector<std::string> words = read_shebang(fs::canonical(script, ignored));
  return words.empty() ? fs::path() : fs::path(words[0]);
}

// A tool in PREFIX/bin usually needs the rest of PREFIX, unless that is a whole home.
fs::path folder_to_share(const fs::path& file, const User& user) {
  const fs::path folder = file.parent_path();
  if (View::is_too_wide(folder, user) || folder == "/tmp") return file;
  const fs::path prefix = folder.parent_path();
  return folder.filename() == "bin" && !View::is_too_wide(prefix, user) && prefix != "/tmp" ? prefix : folder;
}

}  // namespace

std::string explain_exec_failure(const std::string& command, int error, const View& view, const User& user,
                                 const fs::path& directory, std::string_view search_path) {
  std::string failure = fmt::format("cannot run {}: {}", command, describe_errno(error));
  std::error_code ignored;
  fs::path found;
  if (command.find('/') != std::string::npos) {
    found = (directory / command).lexically_normal();
  } else {
    for (const fs::path& folder : likely_folders(user, search_path)) {
      if (found.empty() && fs::is_regular_file(folder / command, ignored))
        found = fs::absolute(folder / command);
    }
  }
  if (!fs::is_regular_file(found, ignored)) return failure;

  std::vector<fs::path> shares;
  const fs::path interpreter = interpreter_of(found);
  for (const fs::path& needed :
       {found, fs::canonical(found, ignored), interpreter, fs::canonical(interpreter, ignored)}) {
    const auto covers = [&](const fs::path& share) { return is_within(needed, share); };
    if (needed.is_absolute() && view.hides(needed) && std::ranges::none_of(shares, covers)) {
      shares.push_back(folder_to_share(needed, user));
    }
  }
  if (shares.empty() && error == EACCES) return fmt::format("{}; it runs as the user {}", failure, user.name);
  if (shares.empty() && !interpreter.empty() && !fs::exists(interpreter, ignored)) {
    return fmt::format("{}; its interpreter, {}, is missing", failure, interpreter.native());
  }
  if (shares.empty())
    return fmt::format("{}; it is not on the sandbox's PATH: name it as {}", failure, found.native());
  std::string flags;
  for (const fs::path& share : shares) flags += " --ro " + share.native();
  return fmt::format("{}; {} needs files that are hidden from the sandbox: add{}", failure, found.native(),
                     flags);
}

}  // namespace postern
