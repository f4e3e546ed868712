/* script_step NAME ACTION...: one step of a job script, which does what its arguments say.
 *
 *   print=TEXT    rank 0 prints a line           each=TEXT    every rank does, in turn, with its rank
 *   part=TEXT     the same without a newline     error=TEXT   rank 0 prints a line to standard error
 *   append=FILE   rank 0 appends a line to it    show=FILE    rank 0 prints its first line
 *   input=BYTES   rank 0 reads that much of standard input, or all of it, and prints a sum
 *   word          rank 0 reads a word from standard input, which then stands for @ in later actions
 *   env=VARIABLE  the same for a variable's value
 *   system=LINE   rank 0 runs a shell command    gate=NAME    waits until the test lets the job pass
 *
 * It talks to the test through $TEST_BOARD, by raw system calls, so that its output and its files are its
 * own. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

static int rank;
static int ranks;
static char word[64];

static void require(int condition, const char* what) {
  if (condition) return;
  perror(what);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

static const char* on_board(const char* kind, const char* name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s %s", getenv("TEST_BOARD"), kind, name);
  return path;
}

static void announce(const char* kind, const char* name) {
  if (rank == 0) syscall(SYS_mkdirat, AT_FDCWD, on_board(kind, name), 0700);
}

static void gate(const char* name) {
  MPI_Barrier(MPI_COMM_WORLD);
  announce("reached", name);
  while (access(on_board("open", name), F_OK) != 0) usleep(5000);
}

static void sum_input(unsigned long most) {
  static unsigned long total;
  static unsigned long sum;
  for (int byte = 0; most-- > 0 && (byte = getchar()) != EOF; ++total) sum = sum * 31 + (unsigned)byte;
  printf("input %lu %lx\n", total, sum);
}

static void act_alone(const char* verb, const char* text) {
  if (strcmp(verb, "print") == 0) puts(text);
  if (strcmp(verb, "part") == 0) fputs(text, stdout);
  if (strcmp(verb, "error") == 0) fprintf(stderr, "%s\n", text);
  if (strcmp(verb, "input") == 0) sum_input(*text != '\0' ? strtoul(text, NULL, 10) : -1UL);
  if (strcmp(verb, "word") == 0) require(scanf("%63s", word) == 1, "standard input");
  if (strcmp(verb, "env") == 0) snprintf(word, sizeof word, "%s", getenv(text));
  if (strcmp(verb, "system") == 0) require(system(text) == 0, text);
  if (strcmp(verb, "append") == 0 || strcmp(verb, "show") == 0) {
    static int lines;
    char line[256];
    FILE* file = fopen(text, *verb == 'a' ? "a" : "r");
    require(file != NULL, text);
    if (*verb == 'a') fprintf(file, "%s%d\n", word, ++lines);
    if (*verb == 's' && fgets(line, sizeof line, file) != NULL) fputs(line, stdout);
    require(fclose(file) == 0, text);
  }
}

static void act(const char* action) {
  char verb[16];
  char text[1024];
  const size_t length = strcspn(action, "=");
  const char* value = action + length + (action[length] == '=');
  const size_t plain = strcspn(value, "@");
  snprintf(verb, sizeof verb, "%.*s", (int)length, action);
  snprintf(text, sizeof text, "%.*s%s%s", (int)plain, value, value[plain] == '@' ? word : "",
           value + plain + (value[plain] == '@'));
  if (strcmp(verb, "gate") == 0) gate(text);
  if (rank == 0) act_alone(verb, text);
  for (int turn = 0; turn < ranks && strcmp(verb, "each") == 0; ++turn) {
    if (turn == rank) printf("%s of %d\n", text, rank);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  fflush(stdout);
  MPI_Bcast(word, sizeof word, MPI_CHAR, 0, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  static char buffer[BUFSIZ];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  unsigned long birthmark = 0;
  char life[256];
  require(argc > 1 && getrandom(&birthmark, sizeof birthmark, 0) > 0, "usage");
  snprintf(life, sizeof life, "%s %lx", argv[1], birthmark);
  announce("began", life);
  for (int next = 2; next < argc; ++next) act(argv[next]);
  announce("ended", life);
  return MPI_Finalize();
}
