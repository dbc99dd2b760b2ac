/* Does some work of its own and some in the C library, and then makes CALL, TIMES times.
 * Build it with -fno-builtin, or the compiler replaces the calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char text[4096], copy[4096];
static volatile size_t sink;

__attribute__((noinline)) static void shared_work(void) {
    for (int i = 0; i < 20000000; i++) {
        sink = sink * 31 + i;
    }
    for (int i = 0; i < 20000; i++) {
        sink += strcspn(text + 3900, "xyz");
    }
}

__attribute__((noinline)) static void caller(void) {
    for (long i = 0; i < TIMES; i++) {
        sink += (size_t)(CALL);
    }
}

int main(void) {
    memset(text, 'a', sizeof text - 1);
    memcpy(copy, text, sizeof text);
    shared_work();
    caller();
    return 0;
}
