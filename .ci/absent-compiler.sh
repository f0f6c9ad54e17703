#!/bin/bash
# Stands in for another system's C compiler, assembler and archiver where nothing is linked. It leaves each output empty.
for argument; do
    case "$argument" in
    -Fo*) touch "${argument#-Fo}" ;;
    *.o | *.a) touch "${argument#-out:}" ;;
    esac
done
