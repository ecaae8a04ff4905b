// Takes secrets from whoever starts a sandbox, and binds them to a policy's credentials.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/core/files/secret_file.hpp"
#include "common/worker/messages.hpp"

namespace postern {

using Secrets = std::map<std::string, Secret>;

// The value as it is meant: without a byte order mark, or white space around it. Throws if what is left
// is empty, or is neither PEM nor fit for a header. No message quotes the value.
Secret clean_secret(std::string_view name, std::string_view bytes);
Secret read_secret_file(std::string_view name, const fs::path& file);

struct SourcedSecret {
  Secret bytes;   // not yet cleaned
  fs::path file;  // empty for a variable
};

// Reads env:VAR, or file:PATH from `folder`; nothing if `source` is neither. Throws Error, which does not
// repeat a name that could be the value itself.
std::optional<SourcedSecret> read_secret_source(std::string_view source, const fs::path& folder = {});

struct SuppliedSecrets {
  Secrets values;
  std::vector<fs::path> files;  // those that were read
  std::map<std::string, SecretFile> followed;
};

// Reads each NAME=env:VAR or NAME=file:PATH.
SuppliedSecrets read_secrets(const std::vector<std::string>& arguments);
// What to say of a variable that the caller named and does not have.
std::string explain_missing_variable(std::string_view variable);

// Throws, naming the secret, if one that the policy needs is missing. An empty one is revoked, and binds
// nothing. Nor does a root key.
std::map<std::string, CredentialValue> bind_credentials(const Policy& policy, const Secrets& secrets);
// Throws if masking one of the secrets would damage downloads, unless its credential says `mask: false`.
void require_maskable(const Policy& policy, const Secrets& secrets);

}  // namespace postern
