/* script_step NAME ACTION...: one step of a job script, which does what its arguments say.
 *
 *   print=TEXT    rank 0 prints a line           each=TEXT    every rank does, in turn, with its rank
 *   part=TEXT     the same without a newline     error=TEXT   rank 0 prints a line to standard error
 *   append=FILE   rank 0 appends a line to it    show=FILE    rank 0 prints its first line
 *   input=BYTES   rank 0 reads that much of standard input, or all of it, and prints a sum
 *   word          rank 0 reads a word from standard input, which then stands for @ in later actions
 *   env=VARIABLE  the same for a variable's value
 *   read=FILE     the same for a file's first word
 *   system=LINE   rank 0 runs a shell command    gate=NAME    waits until the test lets the job pass
 *
 * The following work on a file, in rank 0 or, with * before the verb, in every rank. In the name, % stands
 * for the rank and a leading ~ for $TMPDIR. Whatever they find, a missing file too, goes into a digest that
 * is part of every line written afterwards.
 *
 *   add=FILE      opens it, appends a line       write=FILE   replaces its contents with a line
 *   log=FILE      appends, and holds it open     stream=FILE  the same, but empties it first and never
 * flushes patch=FILE    changes some bytes in place    map=FILE     the same through a mapping, which stays
 *   cut=FILE      truncates it to half           sum=FILE     reads it
 *   move=OLD:NEW  link=OLD:NEW  symlink=TEXT:NEW  remove=FILE  mkdir=DIRECTORY
 *   digest        prints such a line
 *
 * It talks to the test through $TEST_BOARD, by raw system calls, so that its output and its files are its
 * own. */
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int rank;
static int ranks;
static char word[64];
static unsigned long digest;

enum { kMostHeld = 64, kMappedBytes = 8192 };

struct Held {
  char name[1024];
  FILE* stream;
  unsigned long* words;
};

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

static unsigned long random_number(void) {
  unsigned long number = 0;
  require(getrandom(&number, sizeof number, 0) > 0, "getrandom");
  return number;
}

/* Obeys the link "hold at", whose text is "STEP ACTIONS PACE TOKEN": that step waits once it has done so many
 * actions, and until then sleeps for PACE microseconds after each. Returns PACE, or -1 for waiting. */
static long pace_after(int actions) {
  char text[256];
  const long length = syscall(SYS_readlinkat, AT_FDCWD, on_board("hold", "at"), text, sizeof text - 1);
  text[length > 0 ? length : 0] = '\0';
  char* rest = text + strcspn(text, " ");
  if (*rest == '\0') return 0;
  *rest = '\0';
  if (strcmp(text, word) != 0) return 0;
  const long held_at = strtol(rest + 1, &rest, 10);
  const long pace = strtol(rest, &rest, 10);
  if (actions < held_at) return pace;
  announce("held", rest + 1);
  return -1;
}

/* Says that the step, which goes by its word, has done so many actions, in a new entry each time that it gets
 * here. The link may change at any moment, so rank 0 reads it for all. */
static void report_progress(int actions) {
  char text[256];
  snprintf(text, sizeof text, "%s %d %lx", word, actions, random_number());
  announce("did", text);
  for (long pace = -1; pace < 0;) {
    pace = rank == 0 ? pace_after(actions) : 0;
    MPI_Allreduce(MPI_IN_PLACE, &pace, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (pace != 0) usleep(pace < 0 ? 3000 : (useconds_t)pace);
  }
}

static void absorb(unsigned long value) { digest = digest * 1000003 + value + 1; }

/* For a call that may fail because of what is or is not there. */
static int went_well(int condition) {
  const int error = condition ? 0 : errno;
  require(error == 0 || error == ENOENT || error == EEXIST || error == ENOTEMPTY, "a file");
  absorb((unsigned)error);
  return condition;
}

static void put_line(FILE* file) {
  absorb(0);
  fprintf(file, "%s %lx of %d\n", word, digest, rank);
}

static struct Held* held_as(const char* name) {
  static struct Held held[kMostHeld];
  struct Held* entry = held;
  while (entry->name[0] != '\0' && strcmp(entry->name, name) != 0) require(++entry < held + kMostHeld, name);
  snprintf(entry->name, sizeof entry->name, "%s", name);
  return entry;
}

static void write_once(const char* path, const char* mode) {
  FILE* file = fopen(path, mode);
  if (!went_well(file != NULL)) return;
  put_line(file);
  require(fclose(file) == 0, path);
}

static void write_held(struct Held* held, const char* path, const char* mode) {
  if (held->stream == NULL) held->stream = fopen(path, mode);
  if (!went_well(held->stream != NULL)) return;
  put_line(held->stream);
  if (*mode == 'a') require(fflush(held->stream) == 0, path);
}

static void patch(const char* path) {
  const int fd = open(path, O_RDWR | O_CREAT, 0666);
  if (!went_well(fd >= 0)) return;
  unsigned long value = 0;
  const off_t offset = (off_t)(digest % 64);
  require(pread(fd, &value, sizeof value, offset) >= 0, path);
  absorb(value);
  require(pwrite(fd, &digest, sizeof digest, offset) == sizeof digest && close(fd) == 0, path);
}

static void patch_mapped(struct Held* held, const char* path) {
  if (held->words == NULL) {
    const int fd = open(path, O_RDWR | O_CREAT, 0666);
    require(fd >= 0 && ftruncate(fd, kMappedBytes) == 0, path);
    held->words = mmap(NULL, kMappedBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(held->words != MAP_FAILED && close(fd) == 0, path);
  }
  for (size_t at = 0; at < kMappedBytes / sizeof digest; at += 300) {
    absorb(held->words[at]);
    held->words[at] = digest;
  }
}

static void cut(const char* path) {
  struct stat status;
  if (went_well(stat(path, &status) == 0)) require(truncate(path, status.st_size / 2) == 0, path);
}

static void sum_file(const char* path) {
  FILE* file = fopen(path, "r");
  if (!went_well(file != NULL)) return;
  for (int byte = 0; (byte = getc(file)) != EOF;) absorb((unsigned)byte);
  require(fclose(file) == 0, path);
}

/* A program may ask for $TMPDIR each time, or remember it. Rank 0 does the latter. */
static void expand(char* path, size_t size, const char* name, size_t length) {
  static char temporary[512];
  if (*name == '~' && (rank != 0 || *temporary == '\0')) {
    snprintf(temporary, sizeof temporary, "%s", getenv("TMPDIR"));
  }
  snprintf(path, size, "%s%.*s", *name == '~' ? temporary : "", (int)length - (*name == '~'),
           name + (*name == '~'));
  char* mark = strchr(path, '%');
  if (mark != NULL) *mark = (char)('0' + rank);
}

static void act_on_file(const char* verb, const char* text) {
  char path[2048];
  char other[2048];
  const size_t length = strcspn(text, ":");
  const char* second = text + length + (text[length] == ':');
  expand(path, sizeof path, text, length);
  expand(other, sizeof other, second, strlen(second));
  if (strcmp(verb, "digest") == 0) put_line(stdout);
  if (strcmp(verb, "add") == 0) write_once(path, "a");
  if (strcmp(verb, "write") == 0) write_once(path, "w");
  if (strcmp(verb, "log") == 0) write_held(held_as(text), path, "a");
  if (strcmp(verb, "stream") == 0) write_held(held_as(text), path, "w");
  if (strcmp(verb, "patch") == 0) patch(path);
  if (strcmp(verb, "map") == 0) patch_mapped(held_as(text), path);
  if (strcmp(verb, "cut") == 0) cut(path);
  if (strcmp(verb, "sum") == 0) sum_file(path);
  if (strcmp(verb, "move") == 0) went_well(rename(path, other) == 0);
  if (strcmp(verb, "link") == 0) went_well(link(path, other) == 0);
  if (strcmp(verb, "symlink") == 0) went_well(symlink(path, other) == 0);
  if (strcmp(verb, "remove") == 0) went_well(remove(path) == 0);
  if (strcmp(verb, "mkdir") == 0) went_well(mkdir(path, 0777) == 0);
}

static void read_word(const char* path) {
  FILE* file = fopen(path, "r");
  require(file != NULL && fscanf(file, "%63s", word) == 1 && fclose(file) == 0, path);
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
  if (strcmp(verb, "read") == 0) read_word(text);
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
  if (rank == 0 || *verb == '*') act_on_file(verb + (*verb == '*'), text);
  for (int turn = 0; turn < ranks && strcmp(verb, "each") == 0; ++turn) {
    if (turn == rank) printf("%s of %d\n", text, rank);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Bcast(word, sizeof word, MPI_CHAR, 0, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  static char buffer[BUFSIZ];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  char life[256];
  require(argc > 1, "usage");
  snprintf(life, sizeof life, "%s %lx", argv[1], random_number());
  announce("began", life);
  for (int next = 2; next < argc; ++next) {
    act(argv[next]);
    report_progress(next - 1);
  }
  announce("ended", life);
  return MPI_Finalize();
}
