// Looks for the values of secrets in the files that a sandbox is about to see.
#pragma once

#include "agent/manager/credentials/secrets.hpp"
#include "run/workspace/plain_files.hpp"

namespace postern::workspace {

// Both methods throw Error, which names the file and the secret.
class SecretSearch {
 public:
  // `hidden` are the secrets' own files.
  SecretSearch(const Secrets& secrets, std::vector<fs::path> hidden);

  // For each folder of a walk, the shallowest first.
  void search_folder(const fs::path& folder, const std::vector<Entry>& entries);
  void search_file(const fs::path& file) const;

 private:
  std::map<std::string, std::string_view> values_;
  std::vector<fs::path> hidden_;
  std::size_t searched_ = 0;
};

}  // namespace postern::workspace
