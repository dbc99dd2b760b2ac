/* A wasteful strcspn, or with -DQUICK a plain one: a user's own library, for a proof to replace or to use. */
#include <stddef.h>

size_t strcspn(const char *text, const char *stops) {
    size_t length = 0;
    for (; text[length]; length++) {
#ifndef QUICK
        for (volatile int waste = 0; waste < 25; waste++) {
        }
#endif
        if (text[length] == stops[0]) break;
    }
    return length;
}
