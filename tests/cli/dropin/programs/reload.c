/* Loads each plug-in in turn, gives it the words after `--`, and unloads it. Says whether it then is gone. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    char **words = argv;
    while (strcmp(*words++, "--")) {}
    for (char **file = argv + 1; file < words - 1; file++) {
        void *library = dlopen(*file, RTLD_NOW);
        void (*plug_in)(char **) = dlsym(library, "plug_in");
        plug_in(words);
        dlclose(library);
        printf("%s from %p\n", dlopen(*file, RTLD_NOW | RTLD_NOLOAD) ? "kept" : "gone", plug_in);
    }
    return 0;
}
