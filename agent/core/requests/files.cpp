#include "agent/core/requests/files.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include "common/words.hpp"

namespace postern::core {

// `run` hides a secret's file from its command. The agent has only the file's own permissions.
void Files::require_usable(std::uint64_t sandbox, const SecretFile& file) const {
  permits_.require(kernel_.held(sandbox).cgroup, file.path);
  if (!settings_.is_run) require_private(file);
}

bool Files::admit_secret(std::uint64_t sandbox, const SecretFile& file) const {
  require_usable(sandbox, file);
  return settings_.is_run || ::access(file.path.c_str(), F_OK) == 0;
}

std::optional<Secret> Files::read_secret(std::uint64_t sandbox, const SecretFile& file) const {
  require_usable(sandbox, file);
  return read_again(file);
}

Secret Files::read_issuer_key(const fs::path& file) const {
  const auto names_it = [&](const std::string& pattern) {
    return file == pattern || ::fnmatch(pattern.c_str(), file.c_str(), FNM_PATHNAME) == 0;
  };
  if (std::ranges::none_of(settings_.issuer_keys, names_it))
    throw Error("no issuer in the agent's settings has the key {}", printable(file.native()));
  return read_secret_bytes(file);
}

fs::path Files::trust_folder(const std::string& name) const {
  if (name.empty() || name.starts_with('.') ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    throw Error("{} cannot name a sandbox", quote(name));
  return trust_directory(settings_, name);
}

void Files::write_trust(const std::string& name, const TrustFiles& files) const {
  write_trust_files(trust_folder(name), files);
}

void Files::remove_trust(const std::string& name) const {
  remove_tree(trust_folder(name));
}

}  // namespace postern::core
