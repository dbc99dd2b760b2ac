// family MILLIONS: works in a thread, in a forked child, and in a child that has replaced its program.
#include <cstdlib>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace family {
template <typename Count> struct Worker {
    Count count;
    volatile Count sink;

    __attribute__((noinline)) void in_thread() {
        for (Count i = 0; i < count; i++) sink = sink * 3 + i;
    }
    __attribute__((noinline)) void after_fork() {
        for (Count i = 0; i < count; i++) sink = sink * 5 + i;
    }
    __attribute__((noinline)) void after_exec() {
        for (Count i = 0; i < count; i++) sink = sink * 7 + i;
    }
};
} // namespace family

int main(int argc, char **argv) {
    family::Worker<unsigned long> worker{std::strtoul(argv[1], nullptr, 10) * 1000000, 0};
    if (argc > 2) {
        worker.after_exec();
        return 0;
    }
    std::thread([&] { worker.in_thread(); }).join();
    if (fork() == 0) {
        worker.after_fork();
        execl(argv[0], argv[0], argv[1], "again", nullptr);
        _exit(1);
    }
    wait(nullptr);
    return 0;
}
