// Preloaded: writes each attempt to look up or reach an internet host to $NETWORK_LOG, and fails it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static void record(const char* what) {
    FILE* log = fopen(getenv("NETWORK_LOG"), "a");
    fprintf(log, "%s\n", what ? what : "?");
    fclose(log);
}

int getaddrinfo(const char* host, const char* port, const struct addrinfo* hints,
                struct addrinfo** found) {
    record(host);
    return EAI_FAIL;
}

int connect(int socket, const struct sockaddr* address, socklen_t length) {
    if (address->sa_family != AF_INET && address->sa_family != AF_INET6) {
        int (*real)(int, const struct sockaddr*, socklen_t) = dlsym(RTLD_NEXT, "connect");
        return real(socket, address, length);
    }
    record("connect");
    errno = ENETUNREACH;
    return -1;
}
