// Readies OpenSSL in the template, so that workers share its tables instead of each building its own.
#pragma once

namespace postern::proxy {

// Runs one handshake in memory, with keys that are then thrown away. Throws Error.
void warm_up_tls();
// Parts this process's random numbers from those of the template and its other workers. Throws Error.
void reseed_random();

}  // namespace postern::proxy
