// Chooses the user that root becomes for a task, and becomes it.
#pragma once

#include <sys/types.h>

#include <string>

namespace postern::harness {

// A user of this process's own, or else 65534. It is 0 if root cannot become either and give it files.
uid_t choose_lesser_user();

// The first of $TMPDIR, /tmp and /var/tmp in which `user` can write. Throws Refused if there is none.
std::string temporary_folder_for(uid_t user);

// Every thread becomes `user`, unless that is 0. The calling thread also loses its capabilities, for good.
void become_lesser_user(uid_t user);

}  // namespace postern::harness
