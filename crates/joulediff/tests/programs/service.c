/* A service and its load, with five phases.
 *
 *   service serve PORT [plain | planted | crashes | deaf | local]
 *   service load PORT
 *
 * The planted service spends extra time in one function during the third phase. The load announces each phase
 * as real programs do: in colour, after a progress line, with a stray byte, and without ever flushing. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *const PHASES[] = {"connect", "insert", "search", "update", "delete"};

/* Uses this much CPU time, in the function that it is inlined into. */
static inline __attribute__((always_inline)) void burn(long milliseconds, int salt) {
    struct timespec from, now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &from);
    do {
        for (volatile int spin = 0; spin < 100000 + salt; spin++) {
        }
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    } while ((now.tv_sec - from.tv_sec) * 1000000 + (now.tv_nsec - from.tv_nsec) / 1000 < milliseconds * 1000);
}

__attribute__((noinline)) static void start_up(void) { burn(200, 0); }
__attribute__((noinline)) static void handle_request(void) { burn(60, 1); }
__attribute__((noinline)) static void planted_cost(void) { burn(150, 2); }

static void shut_down(int signal) {
    burn(400, signal);
    _exit(0);
}

static int serve(struct sockaddr_in address, const char *mode) {
    signal(SIGTERM, getenv("SLOW_SHUTDOWN") ? shut_down : SIG_DFL);
    start_up();
    address.sin_addr.s_addr = htonl(strcmp(mode, "local") == 0 ? INADDR_LOOPBACK : INADDR_ANY);
    /* On the host it must not be reachable from elsewhere. */
    if (getenv("JOULEDIFF_SCRATCH") && !getenv("ELSEWHERE")) address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int listener = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    while (strcmp(mode, "deaf") == 0) {
        fputs("waiting for a licence\n", stderr);
        pause();
    }
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) {
        perror("bind");
        return 1;
    }
    puts("accepting connections");
    const char *round = getenv("JOULEDIFF_ROUND");
    for (;;) {
        char phase;
        int client = accept(listener, NULL, NULL);
        while (read(client, &phase, 1) == 1) {
            if (phase == 'G') {
                dprintf(client, "HTTP/1.0 200 OK\r\n\r\n");
                break;
            }
            handle_request();
            if (phase == 2 && strcmp(mode, "planted") == 0) planted_cost();
            if (phase == 2 && strcmp(mode, "crashes") == 0 && round && atoi(round) == 2) {
                fputs("out of cheese\n", stderr);
                raise(SIGKILL);
            }
            if (write(client, &phase, 1) != 1) break;
        }
        shutdown(client, SHUT_WR);
    }
}

static int load(struct sockaddr_in address) {
    address.sin_addr.s_addr = inet_addr(getenv("SERVER") ? getenv("SERVER") : "127.0.0.1");
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(server, (struct sockaddr *)&address, sizeof address)) {
        perror("connect");
        return 1;
    }
    for (char phase = 0, reply; phase < 5; phase++) {
        printf("%d%%\r\xff\033[1m== %s ==\033[0m\n", getpid() % 97, PHASES[(int)phase]);
        if (write(server, &phase, 1) != 1 || read(server, &reply, 1) != 1) return 1;
    }
    puts("1,000 requests, 250.5 per second");
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[2]))};
    return strcmp(argv[1], "load") == 0 ? load(address) : serve(address, argc > 3 ? argv[3] : "plain");
}
