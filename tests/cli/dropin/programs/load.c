/* Loads plug-ins privately, as Python loads its modules, and gives each the words after `--`. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    char **words = argv;
    while (strcmp(*words++, "--")) {}
    for (char **file = argv + 1; file < words - 1; file++) {
        void *library = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
        if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
        ((void (*)(char **))dlsym(library, "plug_in"))(words);
    }
    return 0;
}
