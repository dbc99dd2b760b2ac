/* jit MILLIONS: generates a countdown loop, lists it in a perf map as JIT compilers do, and runs it.
 * The map has to outlive the process, so a link to it is left for the test to remove it by. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__aarch64__)
/* 1: subs x0, x0, #1; b.ne 1b; ret */
static const unsigned LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
/* 1: dec %rdi; jnz 1b; ret */
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif

int main(int argc, char **argv) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);

    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    if (argc < 2 || map == NULL || symlink(path, path + strlen("/tmp/")) != 0) {
        return 1;
    }
    fprintf(map, "%lx %zx JS:*countdown app.js:1\n", (unsigned long)code, sizeof LOOP);
    fclose(map);
    ((void (*)(long))code)(atol(argv[1]) * 1000000);
    return 0;
}
