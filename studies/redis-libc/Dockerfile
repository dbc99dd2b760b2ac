# Redis and its C library, and nothing else. `prepare` makes the context.
FROM scratch
ARG LIBC
COPY ${LIBC}/ /
