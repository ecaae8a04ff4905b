#include "agent/core/files/secret_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>

#include "common/error.hpp"
#include "common/host/trusted_path.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds kSettling{250};

// Root reads the file, so a link that a sandbox has made must not choose which. Empty if something is
// missing.
Descriptor find_without_foreign_links(const fs::path& path) {
  TrustedFile found = open_trusted_path(path, TrustedLinks::roots_in_roots_folders, O_PATH);
  if (!found.foreign_link.empty())
    throw Error("{} is reached through a link that is not root's", path.native());
  return std::move(found.file);
}

bool is_fresh(const struct stat& info) {
  const auto changed =
      std::chrono::seconds(info.st_mtim.tv_sec) + std::chrono::nanoseconds(info.st_mtim.tv_nsec);
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - changed) < kSettling;
}

}  // namespace

std::optional<SecretFile> followable_file(const fs::path& path) {
  fs::path named = fs::absolute(path);
  const fs::path plain = named.lexically_normal();
  struct stat info{};
  if (::stat(named.c_str(), &info) != 0 || !S_ISREG(info.st_mode) || is_within(plain, "/proc") ||
      (is_within(plain, "/dev") && !is_within(plain, "/dev/shm"))) {
    return std::nullopt;
  }
  try {
    find_without_foreign_links(named);
  } catch (const Error&) {
    named = fs::canonical(named);  // where the caller's links lead today
  }
  return SecretFile{named, info.st_uid};
}

// With an ACL, the group's bits are its mask, and so bound what every named user and group may do.
void require_private(const SecretFile& file) {
  const Descriptor found = find_without_foreign_links(file.path);
  struct stat info{};
  if (!found || ::fstat(found.get(), &info) != 0) return;
  if ((info.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH)) == 0) return;
  throw Error(
      "the secret's file {} has the mode {:03o}, so others than its owner can {} it: run chmod 600 on it",
      file.path.native(), info.st_mode & ACCESSPERMS,
      (info.st_mode & (S_IRGRP | S_IROTH)) != 0 ? "read" : "change");
}

Secret read_secret_bytes(const fs::path& file) {
  std::string bytes = read_file(file, 4 * kMaxSecretBytes);
  Secret content(bytes);
  ::explicit_bzero(bytes.data(), bytes.size());
  return content;
}

std::optional<Secret> read_again(const SecretFile& file) {
  const Descriptor found = find_without_foreign_links(file.path);
  struct stat info{};
  if (!found || ::fstat(found.get(), &info) != 0) return Secret();
  if (!S_ISREG(info.st_mode) || (info.st_uid != file.owner && info.st_uid != 0))
    throw Error("{} is no longer a file of the same owner", file.path.native());
  Secret content = read_secret_bytes(path_of(found.get()));
  if (::fstat(found.get(), &info) != 0 || is_fresh(info)) return std::nullopt;
  return content;
}

}  // namespace postern
