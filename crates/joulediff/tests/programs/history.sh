#!/bin/sh
# Usage: history.sh FOLDER COMMITS [NUMBER:WHAT...]
#
# Makes a repository of records.c, with a tag cNUMBER on each commit from c1 on. At the given commits, WHAT is the
# percentage by which digest_records raises the whole work from then on; or `broken` or `crashing`, for that one alone.
set -eu
source=$(cd "$(dirname "$0")" && pwd)/records.c
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init --quiet --initial-branch=main "$1"
cd "$1"
git config user.name Tester
git config user.email tester@localhost
cp "$source" .
printf 'records: records.c version.h\n\tcc -O1 -o records records.c\n' >Makefile
echo records >.gitignore
commits=$2
shift 2
rise=0
for number in $(seq "$commits"); do
    more=
    for event in "$@"; do
        case $event in
        "$number:broken") more='#error unfinished' ;;
        "$number:crashing") more='#define puts(text) abort()' ;;
        "$number:"*) rise=${event#*:} ;;
        esac
    done
    printf '#define VERSION %s\n#define RISE %s\n%s\n' "$number" "$rise" "$more" >version.h
    git add .
    git commit --quiet --message "Change number $number"
    git tag "c$number"
done
