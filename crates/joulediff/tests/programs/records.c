// A program with a history; see history.sh. It loads, digests and prints records, and each part has a function.
#include <stdio.h>
#include <stdlib.h>

#include "version.h"

#define PART(name)                                                 \
    __attribute__((noinline)) unsigned long name(unsigned long n) { \
        unsigned long x = __LINE__;                                \
        while (n--) {                                              \
            x = x * 6364136223846793005UL + (x >> 31);             \
            __asm__ volatile("" : "+r"(x));                        \
        }                                                          \
        return x;                                                  \
    }

PART(load_records)
PART(digest_records)
PART(print_records)

// The argument is the millions of steps in all, before any RISE.
int main(int argc, char **argv) {
    unsigned long percent = (argc > 1 ? strtoul(argv[1], NULL, 10) : 100) * 10000, sum = VERSION;
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("phase load");
    sum += load_records(35 * percent);
    puts("phase digest");
    sum += digest_records((30 + RISE) * percent);
    puts("phase print");
    sum += print_records(35 * percent);
    return sum == 0;
}
