/* Checks whichever memcpy, memmove, memset, memcmp and strlen it is given against plain loops: at every small
 * size and alignment, at every overlap, and right up against unmapped pages. Build it with -fno-builtin. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 65536, SMALL = 160, ALIGNMENTS = 32, MARGIN = 80 };
static const size_t LARGE[] = {255, 256, 257, 2047, 2048, 2049, 5000};
static unsigned char *area, expected[PAGE];

#define CHECK(condition)                                                                        \
    if (!(condition)) {                                                                         \
        printf("line %d: size %zu, to %zu, from %zu\n", __LINE__, size, to, from);             \
        exit(1);                                                                                \
    }

/* Gives `area` and `expected` the same varied bytes, none of them zero, in and around a region. */
static void vary(size_t at, size_t size) {
    for (size_t i = at < MARGIN ? 0 : at - MARGIN; i < at + size + MARGIN && i < PAGE; i++) area[i] = expected[i] = 1 + i * 7 % 251;
}

static int is_as_expected(size_t at, size_t size) {
    for (size_t i = at < MARGIN ? 0 : at - MARGIN; i < at + size + MARGIN && i < PAGE; i++) {
        if (area[i] != expected[i]) return 0;
    }
    return 1;
}

static void check_copy(void *(*copy)(void *, const void *, size_t), size_t size, size_t to, size_t from) {
    vary(from, size), vary(to, size);
    for (size_t i = 0; i < size; i++) expected[to + i] = area[from + i];
    CHECK(copy(area + to, area + from, size) == area + to && is_as_expected(to, size));
}

static void check_all(size_t size, size_t to, size_t from) {
    check_copy(memcpy, size, to, from);

    CHECK(memcmp(area + to, area + from, size) == 0);
    for (size_t at = 0; at < size; at += (to + from) % 8 == 0 && size <= SMALL ? 1 : 1 + size / 3) {
        unsigned char was = area[to + at];
        area[to + at] = 0xff;
        CHECK(memcmp(area + to, area + from, size) > 0 && memcmp(area + from, area + to, size) < 0);
        /* Only the first difference counts. */
        if (at > 0) {
            unsigned char before = area[to + at - 1];
            area[to + at - 1] = 0;
            CHECK(memcmp(area + to, area + from, size) < 0);
            area[to + at - 1] = before;
        }
        area[to + at] = was;
    }

    for (size_t i = 0; i < size; i++) expected[to + i] = 0xa5;
    // cppcheck-suppress memsetValueOutOfRange ; only the low byte may be used
    CHECK(memset(area + to, 0x1a5, size) == area + to && is_as_expected(to, size));

    if (size > 0) {
        area[from + size - 1] = 0;
        if (from > 0) area[from - 1] = 0;
        CHECK(strlen((char *)area + from) == size - 1);
    }
}

static void check_size(size_t size) {
    for (size_t to = 0; to < ALIGNMENTS; to++) {
        for (size_t from = 0; from < ALIGNMENTS; from++) check_all(size, PAGE / 4 + to, PAGE / 2 + from);
        for (size_t from = 0; from <= 2 * size + 2; from += size <= SMALL ? 1 : 61) check_copy(memmove, size, PAGE / 2 + to, PAGE / 2 + to + from - size - 1);
    }
    check_all(size, 0, PAGE - size);
    check_all(size, PAGE - size, 0);
}

int main(void) {
    area = (unsigned char *)mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    mprotect(area, PAGE, PROT_READ | PROT_WRITE);
    for (size_t size = 0; size <= SMALL; size++) check_size(size);
    for (size_t i = 0; i < sizeof LARGE / sizeof *LARGE; i++) check_size(LARGE[i]);

    /* Say where each came from, so that the test knows what was checked. */
    const char *names[] = {"memcpy", "memmove", "memset", "memcmp", "strlen"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        Dl_info found;
        if (dladdr(dlsym(RTLD_DEFAULT, names[i]), &found)) printf("%s%s\n", names[i], strrchr(found.dli_fname, '/'));
    }
    return 0;
}
