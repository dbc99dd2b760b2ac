# An empty system, for the host's /usr to be mounted in. `image` in prepare.sh makes the context.
FROM scratch
COPY files/ /
