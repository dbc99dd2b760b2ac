/* Doubles of drivers, which misbehave as the file `mode` says: NVIDIA's library, and, when this is preloaded, the
   msr devices and perf's counters. Energy counts from the time of the file `epoch`. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is(const char *mode) {
    char text[32] = {0};
    int file = open("mode", O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, file, text, sizeof text - 1);
    close(file);
    return strstr(text, mode) != NULL;
}

static double changed(const char *path) {
    struct stat file = {0};
    stat(path, &file);
    return file.st_mtim.tv_sec + file.st_mtim.tv_nsec / 1e9;
}

static double seconds(void) {
    while (is("slow")) usleep(5000);
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    double now = time.tv_sec + time.tv_nsec / 1e9;
    if (is("frozen") && now > changed("mode") + 0.2) now = changed("mode") + 0.2;
    return now - changed("epoch");
}

static const char *path_of(int file, const char *part) {
    static __thread char path[4096];
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path - 1);
    path[length < 0 ? 0 : length] = 0;
    return strstr(path, part);
}

/* Counters wrap 0.2 s after the epoch, and have rubbish in their upper half. Memory has a unit of its own. */
ssize_t pread64(int file, void *buffer, size_t length, off64_t address) {
    const char *device = path_of(file, "/dev/cpu/");
    if (!device) return syscall(SYS_pread64, file, buffer, length, address);
    double ticks = address == 0x611        ? 50 << 14
                   : address == 0x619      ? 8 << 16
                   : address == 0x639      ? 30 << 14
                   : address == 0xc001029b ? 70 << 16
                   : address == 0xc001029a ? (atoi(device + 9) < 2048 ? 9 : 4) << 16
                                           : 0;
    uint64_t value = (uint32_t)(int64_t)(ticks * (seconds() - 0.2));
    value = address == 0x606 ? 0xa0e03 : address == 0xc0010299 ? 0xa1003 : is("reset") ? 1 : value | 0xbeefull << 32;
    if (is("unplugged") || (!ticks && address != 0x606 && address != 0xc0010299)) return errno = EIO, -1;
    memcpy(buffer, &value, sizeof value);
    return sizeof value;
}

ssize_t read(int file, void *buffer, size_t length) {
    static uint64_t last;
    /* The main thread's counters are clocks. */
    if (gettid() == getpid() || !path_of(file, "[perf_event]")) return syscall(SYS_read, file, buffer, length);
    seconds();
    if (is("unplugged")) return 0;
    if (!is("frozen")) syscall(SYS_read, file, &last, length);
    if (is("reset")) last = 0;
    memcpy(buffer, &last, length);
    return length;
}

/* Plain files cannot clock a run, so its own cgroup is refused, as it is to an ordinary user. */
int mkdir(const char *path, mode_t mode) {
    const char *own = strstr(path, "/cgroup/joulediff-");
    if (own && atoi(own + 18)) return errno = EACCES, -1;
    return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

static pid_t victim;
static int writes_left;

__attribute__((constructor)) static void arm(void) {
    const char *last = getenv("KILL_AT");
    if (last) victim = getpid(), writes_left = atoi(last);
    unsetenv("KILL_AT");
}

/* With KILL_AT=N, the first process dies at its Nth write within a folder called `host`. */
ssize_t write(int file, const void *buffer, size_t length) {
    if (getpid() == victim && path_of(file, "/host/") && !--writes_left) raise(SIGKILL);
    return syscall(SYS_write, file, buffer, length);
}

/* GPU 0 counts 200 W. GPU 1 is too old for a counter, and shows 50 W. GPU 2 shows nothing. */
enum { SUCCESS, NOT_SUPPORTED = 3, GPU_IS_LOST = 15 };

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.65.06"), SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 3, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *gpu) { return *gpu = index + 1, SUCCESS; }
int nvmlDeviceGetName(uintptr_t gpu, char *text, unsigned size) { return snprintf(text, size, "G%d", (int)gpu), SUCCESS; }
int nvmlDeviceGetPowerUsage(uintptr_t gpu, unsigned *mw) { return *mw = 50000, gpu == 2 ? SUCCESS : NOT_SUPPORTED; }

int nvmlDeviceGetTotalEnergyConsumption(uintptr_t gpu, unsigned long long *mj) {
    *mj = is("reset") ? 1 : is("garbled") ? 1ull << 50 : (unsigned long long)(5e9 + 200e3 * seconds());
    return gpu != 1 ? NOT_SUPPORTED : is("unplugged") ? GPU_IS_LOST : SUCCESS;
}
