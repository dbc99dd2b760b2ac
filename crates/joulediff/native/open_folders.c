/* Preloaded into uftrace alone, in a container. It makes its recording's folder as the container's user, and we could
 * not empty that folder unless it were open to all. The folder above it is private. */
#include <fcntl.h>

#include "kernel.h"

int mkdir(const char *path, unsigned mode) {
    long problem = CALL(mkdirat, AT_FDCWD, path, mode, 0);
    return problem || CALL(fchmodat, AT_FDCWD, path, 0777, 0) ? -1 : 0;
}
