#include "agent/control/fingerprint_key.hpp"

#include <fcntl.h>
#include <openssl/rand.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>

#include "agent/manager/credentials/secrets.hpp"
#include "common/error.hpp"
#include "common/sha256.hpp"

namespace postern {
namespace {

constexpr std::size_t kFingerprintKeyBytes = 32;

// Runs that start together must all get the same key, and a crash must not leave half of one.
void make_fingerprint_key(const fs::path& file) {
  make_directory(file.parent_path(), 0700);
  const Descriptor folder = open_file(file.parent_path(), O_RDONLY | O_DIRECTORY);
  const Descriptor lock = open_file(file.parent_path() / "lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  check(TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)), "lock {}", file.parent_path().native());
  if (::access(file.c_str(), F_OK) == 0) return;
  std::array<char, kFingerprintKeyBytes> bytes{};
  if (::RAND_priv_bytes(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()) != 1)
    throw Error("cannot get random bytes");
  const fs::path draft = file.native() + ".new";
  const Descriptor out = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  const bool is_written = write_all(out.get(), to_hex({bytes.data(), bytes.size()}) + '\n');
  check(is_written ? ::fsync(out.get()) : -1, "write {}", draft.native());
  check(::rename(draft.c_str(), file.c_str()), "make {}", file.native());
  ::fsync(folder.get());
}

}  // namespace

Secret read_fingerprint_key(const fs::path& file) {
  struct stat info{};
  check(::stat(file.c_str(), &info), "read the fingerprint key {}", file.native());
  if (!S_ISREG(info.st_mode) || info.st_uid != 0)
    throw Error("the fingerprint key {} must be a file that root owns", file.native());
  require_private({fs::absolute(file)});
  Secret key = read_secret_file(file.filename().native(), file);
  if (key.reveal().size() < kFingerprintKeyBytes) {
    throw Error("the fingerprint key {} is under {} characters: make one with `openssl rand -hex 32`",
                file.native(), kFingerprintKeyBytes);
  }
  return key;
}

Secret own_fingerprint_key(bool warns) {
  try {
    if (::access(kFingerprintKeyFile, F_OK) != 0) make_fingerprint_key(kFingerprintKeyFile);
    return read_fingerprint_key(kFingerprintKeyFile);
  } catch (const Error& error) {
    if (warns) spdlog::warn("the audit log will have no fingerprints of secrets: {}", error.what());
    return {};
  }
}

}  // namespace postern
