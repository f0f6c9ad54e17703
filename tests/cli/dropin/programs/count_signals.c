/* Prints the number of each SIGTERM, SIGINT, SIGTSTP, SIGTTIN, SIGTTOU and real-time signal that it gets, until SIGUSR1. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t set;
    sigemptyset(&set);
    const int wanted[] = {SIGTERM, SIGINT, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, 40};
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) sigaddset(&set, wanted[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (argc > 1) setsid();
    setbuf(stdout, NULL);
    puts("ready");
    for (int signal; sigwait(&set, &signal) == 0 && signal != SIGUSR1;) printf("%d\n", signal);
    return 0;
}
