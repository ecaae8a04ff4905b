// The copy of a git folder that a sandbox gets. It borrows the original's objects, as `git clone --shared`
// does.
#pragma once

#include "run/workspace/plain_files.hpp"
#include "run/workspace/plan.hpp"

namespace postern::workspace {

using Digests = std::map<std::string, std::string>;

std::string digest_of(std::string_view content);
// Fills the repository's store. Returns the read-only mounts that complete the copy: the original's objects,
// and other tools' folders.
std::vector<Cover> make_private_copy(const Repository& repository, const std::string& token);
// The files of a part as they were copied. Of these, `base()` also has the index, settings and packed refs.
// Has the sandbox deleted its copy, perhaps to start a new repository there?
bool was_wiped(const Repository& repository);
Digests read_base_digests(const Repository& repository, const std::string& part);
void remove_store(const Repository& repository);

}  // namespace postern::workspace
