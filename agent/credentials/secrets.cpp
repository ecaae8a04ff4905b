#include "agent/credentials/secrets.hpp"

#include <algorithm>
#include <cstdlib>

#include "agent/policy/text_encoding.hpp"
#include "agent/policy/yaml_reader.hpp"
#include "common/error.hpp"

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
  const std::size_t dot = text.rfind('.');
  const bool named_like_a_file = dot != std::string_view::npos && text.size() - dot <= 7;
  return text.size() >= 16 && has("0123456789") && has("abcdefghijklmnopqrstuvwxyz") &&
         !text.starts_with('/') && !text.starts_with('.') && !text.starts_with('~') && !named_like_a_file;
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
  if (value.size() > kMostSecretBytes) throw refusal(fmt::format("is over {} bytes", kMostSecretBytes));
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    throw refusal("has a line break inside it: it must be one line that holds only the value");
  }
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    throw refusal("has a control character inside it, which no header can carry");
  }
  if (((value.front() | value.back()) & 0x80) != 0) {
    throw refusal(
        "begins or ends with a character outside ASCII, such as a pasted no-break space: remove it");
  }
  return Secret(value);
}

std::string explain_missing_variable(std::string_view variable) {
  if (std::getenv("SUDO_UID") == nullptr)
    return fmt::format("the variable {} is not set: export it", variable);
  return fmt::format("the variable {0} is not set; sudo drops variables, so use `sudo --preserve-env={0}`",
                     variable);
}

SuppliedSecrets read_secrets(const std::vector<std::string>& arguments) {
  SuppliedSecrets supplied;
  for (const std::string_view argument : arguments) {
    // A malformed argument may be the secret itself, so it is never quoted.
    const std::size_t equals = argument.find('=');
    const std::string name(argument.substr(0, equals));
    const std::string_view source = equals == std::string_view::npos ? "" : argument.substr(equals + 1);
    const auto refuse_a_value = [&](std::size_t prefix) {
      if (!may_be_a_value(source.substr(prefix))) return;
      throw Error(
          "--secret {}: nothing has the name after \"{}\"; if that is the value, name its place instead",
          name, source.substr(0, prefix));
    };
    Secret bytes;
    if (!name.empty() && source.starts_with("env:") && is_variable_name(source.substr(4))) {
      const std::string variable(source.substr(4));
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr) refuse_a_value(4);
      if (value == nullptr) throw Error("--secret {}: {}", name, explain_missing_variable(variable));
      bytes = Secret(value);
    } else if (!name.empty() && source.starts_with("file:")) {
      const fs::path& file = supplied.files.emplace_back(source.substr(5));
      if (std::error_code error; !fs::exists(file, error)) refuse_a_value(5);
      try {
        bytes = take(read_file(file, 4 * kMostSecretBytes));
      } catch (const Error& error) {
        const bool tilde = file.native().starts_with('~');
        throw Error("--secret {}: {}{}", name, error.what(),
                    tilde ? "; the shell leaves this ~ alone: use $HOME" : "");
      }
    } else {
      throw Error("--secret takes NAME=env:VAR or NAME=file:PATH, and never the value itself");
    }
    if (!supplied.values.emplace(name, clean_secret(name, bytes.reveal())).second) {
      throw Error("--secret {} is given twice", name);
    }
  }
  return supplied;
}

std::map<std::string, CredentialValue> bind_credentials(const Policy& policy, const Secrets& secrets) {
  std::map<std::string, CredentialValue> values;
  for (const Credential& credential : policy.credentials) {
    const auto secret = secrets.find(credential.secret);
    if (secret == secrets.end()) {
      throw Error(
          "the credential \"{0}\" needs the secret \"{1}\": pass --secret {1}=env:VAR or --secret "
          "{1}=file:PATH",
          credential.name, credential.secret);
    }
    if (!secret->second.empty()) values[credential.name].value = secret->second;
  }
  return values;
}

std::string placeholder_for(const Credential& credential) {
  return "postern-placeholder-" + credential.name;
}

}  // namespace postern
