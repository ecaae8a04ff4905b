// Reads and writes the machine's files for the manager, which sees none of them.
#pragma once

#include "agent/core/files/resolver_files.hpp"
#include "agent/core/files/secret_file.hpp"
#include "agent/core/files/trust_files.hpp"
#include "agent/core/requests/kernel.hpp"

namespace postern::core {

class Files {
 public:
  Files(const CoreSettings& settings, const Permits& permits, Kernel& kernel)
      : settings_(settings), permits_(permits), kernel_(kernel) {}

  // These two need a permit, and throw Error if others than its owner can read or write the file.

  // False if the agent cannot see the file, as when only the caller's mount namespace has it.
  bool admit_secret(std::uint64_t sandbox, const SecretFile& file) const;
  // As read_again().
  std::optional<Secret> read_secret(std::uint64_t sandbox, const SecretFile& file) const;

  // It must be one that hand_over_state() has listed.
  Secret read_issuer_key(const fs::path& file) const;
  // By the sandbox's name.
  void write_trust(const std::string& name, const TrustFiles& files) const;
  void remove_trust(const std::string& name) const;
  std::string public_roots() const { return postern::public_roots(); }
  ResolverFiles resolver() const { return read_resolver_files(); }

 private:
  void require_usable(std::uint64_t sandbox, const SecretFile& file) const;
  fs::path trust_folder(const std::string& name) const;

  const CoreSettings& settings_;
  const Permits& permits_;
  Kernel& kernel_;
};

}  // namespace postern::core
