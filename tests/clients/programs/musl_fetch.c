// usage: musl_fetch HOST PORT REQUEST   Resolves the host, sends the request and prints the reply.
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* found = NULL;
  const int error = getaddrinfo(arguments[1], arguments[2], &hints, &found);
  if (error != 0) {
    puts(error == EAI_NONAME ? "no such name" : gai_strerror(error));
    return 1;
  }
  const int peer = socket(found->ai_family, SOCK_STREAM, 0);
  if (connect(peer, found->ai_addr, found->ai_addrlen) != 0 ||
      write(peer, arguments[3], strlen(arguments[3])) < 0) {
    perror(arguments[1]);
    return 1;
  }
  char bytes[4096];
  ssize_t size = 0;
  while ((size = read(peer, bytes, sizeof bytes)) > 0) fwrite(bytes, 1, (size_t)size, stdout);
  return size < 0;
}
