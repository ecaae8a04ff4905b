#include "agent/manager/credentials/secrets.hpp"

#include <algorithm>
#include <cstdlib>

#include "common/error.hpp"
#include "common/policy/credential_secrets.hpp"
#include "common/policy/maskable.hpp"
#include "common/text_encoding.hpp"
#include "common/words.hpp"

namespace postern {
namespace {

Secret take(std::string text) {
  Secret secret(text);
  ::explicit_bzero(text.data(), text.size());
  return secret;
}

bool is_variable_name(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

// `env:$TOKEN` and `file:$TOKEN` put the value where its name belongs, and a message must not repeat it.
bool may_be_a_value(std::string_view text) {
  const auto has = [&](std::string_view set) { return text.find_first_of(set) != std::string_view::npos; };
  if (has(":")) return true;  // as USER:PASSWORD has
  const std::size_t dot = text.rfind('.');
  const bool named_like_a_file = dot != std::string_view::npos && text.size() - dot <= 7;
  return text.size() >= 16 && has("0123456789") && has("abcdefghijklmnopqrstuvwxyz") &&
         !text.starts_with('/') && !text.starts_with('.') && !text.starts_with('~') && !named_like_a_file;
}

void require_one_line(std::string_view name, std::string_view value) {
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    throw Error("the secret {} has a line break inside it: it must be one line that holds only the value",
                quote(name));
  }
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    throw Error("the secret {} has a control character inside it, which no header can carry", quote(name));
}

const Secret& require_secret(const Credential& credential, const std::string& name, const Secrets& secrets) {
  const auto secret = secrets.find(name);
  if (secret != secrets.end()) return secret->second;
  throw Error(
      "the credential \"{0}\" needs the secret \"{1}\": pass --secret {1}=env:VAR or --secret "
      "{1}=file:PATH",
      credential.name, name);
}

}  // namespace

Secret clean_secret(std::string_view name, std::string_view bytes) {
  const auto refusal = [&](std::string_view cause) { return Error("the secret {} {}", quote(name), cause); };
  Secret decoded;
  try {
    decoded = take(decode_text(bytes));
  } catch (const Error& error) {
    throw refusal(fmt::format("is not text: {}", error.what()));
  }
  const std::string_view value = trim(decoded.reveal());
  if (value.empty()) throw refusal("is empty");
  if (value.size() > kMaxSecretBytes) throw refusal(fmt::format("is over {} bytes", kMaxSecretBytes));
  // A private key is the one thing that has lines. It can be a root key, and nothing else.
  if (value.starts_with("-----BEGIN ")) return Secret(value);
  require_one_line(name, value);
  if (((value.front() | value.back()) & 0x80) != 0) {
    throw refusal(
        "begins or ends with a character outside ASCII, such as a pasted no-break space: remove it");
  }
  return Secret(value);
}

Secret read_secret_file(std::string_view name, const fs::path& file) {
  return clean_secret(name, read_secret_bytes(file).reveal());
}

std::string explain_missing_variable(std::string_view variable) {
  if (std::getenv("SUDO_UID") == nullptr)
    return fmt::format("the variable {} is not set: export it", variable);
  return fmt::format("the variable {0} is not set: export it, or use `sudo --preserve-env={0}`", variable);
}

std::optional<SourcedSecret> read_secret_source(std::string_view source, const fs::path& folder) {
  const std::string_view kind = source.substr(0, source.find(':') + 1);
  const std::string place(source.substr(kind.size()));
  const auto refuse_a_value = [&] {
    if (may_be_a_value(place))
      throw Error("nothing has the name after \"{}\"; if that is the value, name its place instead", kind);
  };
  if (kind == "env:") {
    if (const char* value = std::getenv(place.c_str())) return SourcedSecret{Secret(value)};
    if (!is_variable_name(place)) return std::nullopt;
    refuse_a_value();
    throw Error("{}", explain_missing_variable(place));
  }
  if (kind == "command:") throw Error("command: is only for `postern run --secret`: use file:<(COMMAND)");
  if (kind != "file:") return std::nullopt;
  const fs::path file = folder / place;
  if (std::error_code error; !fs::exists(file, error)) refuse_a_value();
  try {
    return SourcedSecret{read_secret_bytes(file), file};
  } catch (const Error& error) {
    const bool tilde = file.native().starts_with('~');
    throw Error("{}{}", error.what(), tilde ? "; the shell leaves this ~ alone: use $HOME" : "");
  }
}

SuppliedSecrets read_secrets(const std::vector<std::string>& arguments) {
  SuppliedSecrets supplied;
  for (const std::string_view argument : arguments) {
    // A malformed argument may be the secret itself, so it is never quoted.
    const std::size_t equals = argument.find('=');
    const std::string name(argument.substr(0, equals));
    std::optional<SourcedSecret> found;
    try {
      if (!name.empty() && equals != std::string_view::npos)
        found = read_secret_source(argument.substr(equals + 1));
      if (found && !found->file.empty()) {
        supplied.files.push_back(found->file);
        if (const auto followed = followable_file(found->file)) supplied.followed.emplace(name, *followed);
      }
    } catch (const Error& error) {
      throw Error("--secret {}: {}", name, error.what());
    }
    if (!found)
      throw Error(
          "--secret takes NAME=env:VAR, NAME=file:PATH or, for `run`, NAME=command:TEXT, and never the value "
          "itself");
    if (!supplied.values.emplace(name, clean_secret(name, found->bytes.reveal())).second) {
      throw Error("--secret {} is given twice", name);
    }
  }
  return supplied;
}

std::map<std::string, CredentialValue> bind_credentials(const Policy& policy, const Secrets& secrets) {
  std::map<std::string, CredentialValue> values;
  for (const Credential& credential : policy.credentials) {
    if (!credential.provider.empty()) continue;
    const Secret& secret = require_secret(credential, credential.secret, secrets);
    require_one_line(credential.secret, secret.reveal());
    if (!secret.empty()) values[credential.name].value = secret;
  }
  for (const Credential& credential : policy.credentials) {
    for (const auto& [field, name] : root_secrets_of(credential)) {
      const Secret& root = require_secret(credential, name, secrets);
      for (const auto& [other, bound] : values) {
        if (bound.value != root) continue;
        throw Error("the credential {} has the value of the root key {}, which must never reach a worker",
                    quote(other), quote(name));
      }
    }
  }
  return values;
}

void require_maskable(const Policy& policy, const Secrets& secrets) {
  for (const Credential& credential : policy.credentials) {
    const auto secret = secrets.find(credential.secret);
    if (secret != secrets.end() && !secret->second.empty())
      require_maskable(policy, credential, secret->second.reveal());
  }
}

}  // namespace postern
