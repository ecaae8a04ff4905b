#include "run/workspace/secret_search.hpp"

#include <algorithm>
#include <cstring>

#include "common/error.hpp"

namespace postern::workspace {
namespace {

constexpr std::size_t kMaxSearchedFiles = 2000;
constexpr std::size_t kMaxSearchedBytes = 65536;
// A shorter value could be in a file by chance.
constexpr std::size_t kMinValueBytes = 8;

}  // namespace

SecretSearch::SecretSearch(const Secrets& secrets, std::vector<fs::path> hidden)
    : hidden_(std::move(hidden)) {
  for (const auto& [name, secret] : secrets) {
    if (secret.reveal().size() >= kMinValueBytes) values_[name] = secret.reveal();
  }
}

void SecretSearch::search_folder(const fs::path& folder, const std::vector<Entry>& entries) {
  if (values_.empty()) return;
  for (const Entry& entry : entries) {
    if (entry.type != fs::file_type::regular) continue;
    if (++searched_ <= kMaxSearchedFiles || entry.name.starts_with(".env") || entry.name.ends_with(".env"))
      search_file(folder / entry.name);
  }
}

void SecretSearch::search_file(const fs::path& file) const {
  if (values_.empty() || std::ranges::count(hidden_, file) > 0) return;
  const std::string content = read_start(file, kMaxSearchedBytes);
  for (const auto& [name, value] : values_) {
    if (::memmem(content.data(), content.size(), value.data(), value.size()) == nullptr) continue;
    throw Error(
        "{} holds the value of the secret \"{}\", and the sandbox could read it: take the value out of that "
        "file",
        file.native(), name);
  }
}

}  // namespace postern::workspace
