/* copies COUNT [PAUSE_MS]: known calls in two phases, from a process, its thread and its child.
 *
 *   short   COUNT copies of 3 bytes
 *   long    a tenth as many of 1,000 bytes, and as many lengths of a string of 12, in a thread; 7 copies of 16 in a child
 *
 * It pauses around each line, so that no call comes close to one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char from[1000] = "twelve bytes", to[1000];
static long count, pause_ms;
static volatile size_t length;

static void announce(const char *phase) {
    printf("Starting %s, for %ld\n", phase, count);
    fflush(stdout);
    usleep(pause_ms * 1000);
}

static void *in_thread(void *nothing) {
    for (long done = 0; done < count / 10; done++) memcpy(to, from, 1000), length = strlen(from);
    return nothing;
}

int main(int argc, char **argv) {
    count = atol(argv[1]);
    pause_ms = argc > 2 ? atol(argv[2]) : 0;
    announce("short");
    for (long done = 0; done < count; done++) memcpy(to + done % 9, from, 3);
    announce("long");
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        for (int done = 0; done < 7; done++) memcpy(to, from, 16);
        exit(0);
    }
    wait(NULL);
    return 0;
}
