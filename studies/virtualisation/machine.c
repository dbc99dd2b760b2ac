/* Three of the workloads of Demirkol and Demirkol 2018, section 4.4. Each prints its score in MB/s.
 *
 *   machine disk MEBIBYTES FILE    asynchronous writes of 64 KiB, up to their arrival on the disk
 *   machine memory MEBIBYTES       writes and then reads so much, in blocks of each power of two from 1 KiB to 64 MiB
 *   machine loopback MEBIBYTES     through one TCP connection, in blocks of 1 MiB */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, RECORD = 64 << 10, IN_FLIGHT = 16, LARGEST_BLOCK = 64 * MEBIBYTE };

static uint64_t words[LARGEST_BLOCK / sizeof(uint64_t)];

static long checked(long result, const char *what) {
    if (result < 0) perror(what), exit(1);
    return result;
}

/* Each gives the bytes that it moved. */
static double disk(long bytes, const char *path) {
    int file = checked(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), path);
    aio_context_t context = 0;
    checked(syscall(SYS_io_setup, IN_FLIGHT, &context), "io_setup");
    memset(words, 'x', RECORD);
    for (long at = 0; at < bytes;) {
        struct iocb writes[IN_FLIGHT], *list[IN_FLIGHT];
        struct io_event ended[IN_FLIGHT];
        for (int index = 0; index < IN_FLIGHT; index++, at += RECORD) {
            writes[index] = (struct iocb){
                .aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = file, .aio_buf = (uintptr_t)words, .aio_nbytes = RECORD, .aio_offset = at};
            list[index] = &writes[index];
        }
        long count = checked(syscall(SYS_io_submit, context, IN_FLIGHT, list), "io_submit");
        count = checked(syscall(SYS_io_getevents, context, count, count, ended, NULL), "io_getevents");
        for (int index = 0; index < IN_FLIGHT; index++) {
            if (index >= count || ended[index].res != RECORD) fputs("A write failed. Is the disk full?\n", stderr), exit(1);
        }
    }
    checked(fsync(file), "fsync");
    return bytes;
}

static double memory(long bytes) {
    double moved = 0;
    for (long block = 1 << 10; block <= LARGEST_BLOCK; block *= 2) {
        for (long done = 0, count = block / sizeof *words; done < bytes; done += block, moved += 2 * block) {
            uint64_t sum = 0;
            for (long index = 0; index < count; index++) words[index] = done + index;
            __asm__ volatile("" : : "r"(words) : "memory");
            for (long index = 0; index < count; index++) sum += words[index];
            __asm__ volatile("" : : "r"(sum));
        }
    }
    return moved;
}

static double loopback(long bytes) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(bind(listener, &address, sizeof address), "bind");
    checked(listen(listener, 1), "listen");
    checked(getsockname(listener, &address, &(socklen_t){sizeof address}), "getsockname");
    if (!checked(fork(), "fork")) {
        int sender = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
        checked(connect(sender, &address, sizeof address), "connect");
        while (bytes > 0) bytes -= checked(write(sender, words, MEBIBYTE), "write");
        exit(0);
    }
    double moved = 0;
    for (long receiver = checked(accept(listener, NULL, NULL), "accept"), got; (got = checked(read(receiver, words, MEBIBYTE), "read"));) moved += got;
    wait(NULL);
    return moved;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    long bytes = count > 2 ? atol(arguments[2]) * MEBIBYTE : 0;
    if (bytes <= 0) return fputs("usage: machine disk|memory|loopback MEBIBYTES [FILE]\n", stderr), 2;
    double began = now(), moved = count > 3 ? disk(bytes, arguments[3]) : !strcmp(arguments[1], "memory") ? memory(bytes) : loopback(bytes);
    printf("score: %.2f\n", moved / 1e6 / (now() - began));
    return 0;
}
