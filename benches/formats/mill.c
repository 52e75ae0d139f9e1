/* Two threads that recurse and sort for some seconds, for perf to sample. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static clock_t deadline;

static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void *work(void *result) {
    int numbers[2000];
    for (unsigned seed = 1; clock() < deadline; usleep(20)) {
        *(long *)result += fib(24);
        for (int i = 0; i < 2000; i++) numbers[i] = rand_r(&seed) % 100000;
        qsort(numbers, 2000, sizeof *numbers, compare);
    }
    return NULL;
}

int main(int count, char **arguments) {
    long results[2] = {0};
    pthread_t other;
    deadline = 2 * CLOCKS_PER_SEC * (count > 1 ? atof(arguments[1]) : 1);
    pthread_create(&other, NULL, work, &results[0]);
    work(&results[1]);
    return pthread_join(other, NULL);
}
