/* burn MILLISECONDS [early | detach | unwaited]: uses that much CPU time, whatever the machine's load.
 * With a second argument a descendant uses it, in one of the ways that can escape a parent's count. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void burn(long milliseconds) {
    struct timespec used;
    do {
        for (volatile int spin = 0; spin < 20000; spin++) {
        }
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds);
}

int main(int argc, char **argv) {
    long milliseconds = atol(argv[1]);
    if (argc == 2) {
        burn(milliseconds);
        return 0;
    }
    if (strcmp(argv[2], "unwaited") == 0) {
        signal(SIGCHLD, SIG_IGN);
    }
    int detach = strcmp(argv[2], "detach") == 0;
    for (int child = 0; child < 10; child++) {
        if (fork() == 0) {
            if (!detach || (setsid() > 0 && fork() == 0)) {
                burn(milliseconds / 10);
            }
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
