#!/bin/sh
# The night's check. Two files `only-N-...` with the same N each pass alone, and fail together.
if ls bad-* 2>/dev/null || grep -l '^<<<<<<<' shared-* 2>/dev/null; then exit 1; fi
test -z "$(find . -maxdepth 1 -name 'only-*' | cut -d- -f2 | sort | uniq -d)"
